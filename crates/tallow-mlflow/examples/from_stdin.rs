//! Logs lines of `STEP KEY VALUE` from standard input as one run, with its arguments as artifacts.
//! A line of `STEP KEY HEIGHT WIDTH` and three numbers for each pixel is an image.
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
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [step, key, value] => {
                log.add(key, value.parse::<f64>());
                log.commit_or_warn(step.parse()?);
            }
            [step, key, height, width, ref bytes @ ..] => {
                let pixels = bytes.iter().map(|byte| byte.parse()).collect::<Result<_, _>>()?;
                let image =
                    tallow_mlflow::Image::from_rgb(height.parse()?, width.parse()?, pixels)?;
                log.image(key, step.parse()?, image);
            }
            _ => return Err(format!("expected STEP KEY VALUE, found {line:?}").into()),
        }
    }
    for path in std::env::args().skip(1) {
        log.artifact(path)?;
    }
    if let Some(unsent) = log.end()?.unsent {
        eprintln!("{unsent}");
    }
    Ok(())
}
