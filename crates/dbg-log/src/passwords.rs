//! Takes the passwords out of the URIs in a text.

const HIDDEN: &str = "***";
/// A query parameter's value is a secret if its name ends with one of these, in any letter case.
const SECRET_NAMES: [&str; 11] = [
    "password",
    "passwd",
    "pwd",
    "secret",
    "token",
    "signature",
    "sig",
    "apikey",
    "api_key",
    "access_key",
    "accountkey",
];

/// The text with `***` for each URI's password, whether that follows the user or is in the query.
pub fn without_passwords(text: &str) -> String {
    let mut parts = text.split("://");
    let mut safe = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let end = part.find(|c: char| c.is_whitespace() || c == '"').unwrap_or(part.len());
        let (uri, after) = part.split_at(end);
        safe.push_str("://");
        safe.push_str(&hide_in_query(&hide_after_user(uri)));
        safe.push_str(after);
    }
    safe
}

/// `uri` begins after its scheme. People leave `/` and `@` unescaped in passwords, so a password
/// is taken to reach to the last `@`.
fn hide_after_user(uri: &str) -> String {
    let authority = uri.split(['/', '?', '#']).next().unwrap_or(uri);
    let Some((user, after_user)) = authority.split_once(':') else { return uri.into() };
    let Some((_, host)) = uri[user.len()..].rsplit_once('@') else { return uri.into() };
    let is_port = after_user.parse::<u16>().is_ok();
    let is_ipv6 = user.starts_with('[');
    // As in `docker://name:tag@sha256:…`.
    let is_digest = host.starts_with("sha256:") && uri.matches('@').count() == 1;
    if is_port || is_ipv6 || is_digest { uri.into() } else { format!("{user}:{HIDDEN}@{host}") }
}

fn hide_in_query(uri: &str) -> String {
    const SEPARATORS: [char; 3] = ['?', '&', ';'];

    let mut fields = uri.split_inclusive(SEPARATORS);
    let mut safe = String::from(fields.next().unwrap_or_default());
    for field in fields {
        match field.split_once('=') {
            Some((name, value)) if is_secret(name) => {
                let separator = &value[value.trim_end_matches(SEPARATORS).len()..];
                safe.extend([name, "=", HIDDEN, separator]);
            }
            _ => safe.push_str(field),
        }
    }
    safe
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_passwords_wherever_a_uri_has_them() {
        for (text, safe) in [
            ("postgresql://me:hush@db:5432/a", "postgresql://me:***@db:5432/a"),
            ("redis://:hush@db", "redis://:***@db"),
            ("s3://key:hu/s@h@bucket/é", "s3://key:***@bucket/é"),
            ("https://me@a.org:1234@host", "https://me@a.org:***@host"),
            (r#"["a://b:hush@c","d://e:hush@f"]"#, r#"["a://b:***@c","d://e:***@f"]"#),
            ("--db a://b:hush@c --to me@d", "--db a://b:***@c --to me@d"),
            ("jdbc:x://db;user=me;Password=hush", "jdbc:x://db;user=me;Password=***"),
            ("https://a/b?X-Amz-Signature=hush&c=1", "https://a/b?X-Amz-Signature=***&c=1"),
        ] {
            assert_eq!(without_passwords(text), safe);
            assert_eq!(without_passwords(safe), safe);
        }
    }

    #[test]
    fn leaves_other_text_alone() {
        for text in [
            "",
            "://",
            "me:you@host",
            "ssh://git@host:22/a",
            "http://host:80/a@2x",
            "http://[::1]:80/a@b",
            "hf://datasets/a@main",
            "docker://ubuntu:24.04@sha256:00",
            "s3://bucket/token=3/a?step=1",
        ] {
            assert_eq!(without_passwords(text), text);
        }
    }
}
