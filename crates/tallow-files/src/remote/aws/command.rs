//! Runs a command that prints keys, in the JSON of AWS's `credential_process`.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, SystemTime};

use object_store::aws::AwsCredential;
use serde::Deserialize;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Issued {
    pub(super) keys: AwsCredential,
    pub(super) expires: Option<SystemTime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

/// The error completes "the command …", and quotes nothing that it printed.
pub(super) fn keys_from(command: &mut Command) -> Result<Issued, String> {
    let output = output_of(command)?;
    let printed: Printed =
        serde_json::from_slice(&output).map_err(|_| "printed no keys as JSON".to_owned())?;
    let expires = printed.expiration.as_deref().map(chrono::DateTime::parse_from_rfc3339);
    let expires = expires.transpose().map_err(|_| "printed no valid `Expiration`".to_owned())?;
    let keys = AwsCredential {
        key_id: printed.access_key_id,
        secret_key: printed.secret_access_key,
        token: printed.session_token,
    };
    Ok(Issued { keys, expires: expires.map(SystemTime::from) })
}

/// The command's own messages go to the user's terminal.
fn output_of(command: &mut Command) -> Result<Vec<u8>, String> {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|cause| format!("cannot be run: {cause}"))?;
    let stdout = child.stdout.take();
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut output = Vec::new();
        if let Some(stdout) = stdout {
            let _ = stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output);
        }
        let _ = sender.send(output);
    });
    let output = receiver.recv_timeout(PATIENCE);
    if output.is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(|cause| format!("was lost: {cause}"))?;
    let output = output.map_err(|_| format!("did not end within {} s", PATIENCE.as_secs()))?;
    if status.success() { Ok(output) } else { Err(format!("failed ({status})")) }
}
