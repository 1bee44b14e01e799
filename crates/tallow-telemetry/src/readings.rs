/// Declares a struct whose readings are all optional, and left out of JSON when absent.
macro_rules! readings {
    (
        $(#[$about:meta])* $name:ident $(($sure:ident: $sure_type:ty))? {
            $($(#[$field_about:meta])* $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "most names say the reading and its unit")]
        pub struct $name {
            $(#[serde(rename = "type")] pub $sure: $sure_type,)?
            $(
                $(#[$field_about])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }

        impl $name {
            pub(crate) fn empty($($sure: $sure_type)?) -> Self {
                Self { $($sure,)? $($field: None,)* }
            }
        }
    };
}
pub(crate) use readings;
