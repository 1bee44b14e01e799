//! Logs lines of `STEP KEY VALUE` from standard input as one run, with its arguments as artifacts.
//!
//! ```sh
//! printf '1 loss 0.9\n2 loss 0.7\n' | cargo run -p tallow-mlflow --example from_stdin -- README.md
//! ```

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let mut config = tallow_mlflow::RunConfig::from_env();
    config.log.every = 1;
    let log = tallow_mlflow::Run::start("examples", "from stdin", config.clone())?;
    log.param("log", &config.log)?;

    for line in std::io::stdin().lines() {
        let line = line?;
        let [step, key, value] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("expected STEP KEY VALUE, found {line:?}").into());
        };
        log.add(key, value.parse::<f64>());
        log.commit_or_warn(step.parse()?);
    }
    for path in std::env::args().skip(1) {
        log.artifact(path)?;
    }
    if let Some(unsent) = log.end()?.unsent {
        eprintln!("{unsent}");
    }
    Ok(())
}
