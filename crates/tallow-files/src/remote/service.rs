/// The kind of server that a URL names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Service {
    S3,
    Google,
    Azure,
    Web,
}
