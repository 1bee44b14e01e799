//! Alternating rounds of two programs that each print one JSON object.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xshell::Cmd;

const ROUNDS: usize = 5;

/// What is measured. More is better for a key that ends in `_per_s` or `_percent`; any other is a cost.
pub struct Case<'a> {
    pub name: &'a str,
    pub peer: &'a str,
    pub key: &'a str,
    pub unit: &'a str,
}

pub struct Comparison {
    pub name: String,
    pub peer: String,
    unit: String,
    /// Sorted, as are the other two.
    ours: Vec<f64>,
    theirs: Vec<f64>,
    /// How many times better we are, in each round.
    pub ratios: Vec<f64>,
}

impl Comparison {
    pub fn to_json(&self) -> Value {
        json!([self.name, self.peer, self.unit, self.ours, self.theirs, self.ratios])
    }

    pub fn from_json(json: Value) -> Result<Self> {
        let (name, peer, unit, ours, theirs, ratios) = serde_json::from_value(json)?;
        Ok(Self { name, peer, unit, ours, theirs, ratios })
    }
}

pub fn figures(command: &Cmd<'_>) -> Result<Value> {
    let printed = command.read()?;
    serde_json::from_str(printed.lines().last().unwrap_or_default())
        .with_context(|| format!("{command} printed no JSON"))
}

/// Runs the commands by turns, and gives each one's figures of every round.
pub fn alternate(commands: &[&Cmd<'_>]) -> Result<Vec<Vec<Value>>> {
    let mut rounds = vec![Vec::new(); commands.len()];
    for _ in 0..ROUNDS {
        for (command, rounds) in commands.iter().zip(&mut rounds) {
            let figures = figures(command)?;
            eprintln!("{command}\n  {:.300}", figures.to_string());
            rounds.push(figures);
        }
    }
    Ok(rounds)
}

impl Case<'_> {
    pub fn compare(&self, ours: &Cmd<'_>, theirs: &Cmd<'_>) -> Result<Comparison> {
        let rounds = alternate(&[ours, theirs])?;
        self.of(&rounds[0], self.key, &rounds[1])
    }

    /// From rounds that have been run.
    pub fn of(&self, ours: &[Value], our_key: &str, theirs: &[Value]) -> Result<Comparison> {
        let mut our_values = values(ours, our_key)?;
        let mut their_values = values(theirs, self.key)?;
        let is_gain = self.key.ends_with("_per_s") || self.key.ends_with("_percent");
        let ratio = |(our, their): (f64, f64)| if is_gain { our / their } else { their / our };
        let mut ratios: Vec<f64> =
            our_values.iter().copied().zip(their_values.iter().copied()).map(ratio).collect();
        for values in [&mut our_values, &mut their_values, &mut ratios] {
            values.sort_by(f64::total_cmp);
        }
        let [name, peer, unit] = [self.name, self.peer, self.unit].map(str::to_owned);
        Ok(Comparison { name, peer, unit, ours: our_values, theirs: their_values, ratios })
    }
}

fn values(rounds: &[Value], key: &str) -> Result<Vec<f64>> {
    rounds
        .iter()
        .map(|round| round[key].as_f64().with_context(|| format!("{round} has no {key}")))
        .collect()
}

pub fn median_of(rounds: &[Value], key: &str) -> Result<f64> {
    let mut values = values(rounds, key)?;
    values.sort_by(f64::total_cmp);
    Ok(median(&values))
}

pub fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

/// Markdown: medians, and the lowest and highest ratio of any round.
pub fn table(comparisons: &[Comparison]) -> String {
    let mut text = String::from(
        "| Path | Tallow | Peer | | Ratio | Range |\n| --- | --- | --- | --- | --- | --- |\n",
    );
    for Comparison { name, peer, unit, ours, theirs, ratios } in comparisons {
        let [ours, theirs] = [ours, theirs].map(|values| match median(values) {
            value if value >= 1e7 => format!("{:.0} M {unit}", value / 1e6),
            value if value >= 1e6 => format!("{:.2} M {unit}", value / 1e6),
            value if value >= 100.0 => format!("{value:.0} {unit}"),
            value if value >= 1.0 => format!("{value:.1} {unit}"),
            value => format!("{value:.3} {unit}"),
        });
        let digits = if median(ratios) < 2.0 { 2 } else { 1 };
        let [ratio, low, high] = [median(ratios), ratios[0], ratios[ratios.len() - 1]]
            .map(|ratio| format!("{ratio:.digits$}"));
        let _ = writeln!(
            text,
            "| {name} | {ours} | {peer} | {theirs} | **{ratio}×** | {low} to {high} |"
        );
    }
    text
}
