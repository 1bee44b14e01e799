//! The check `data` for a screen: whether its cells vary, and which of them the job would use.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use tallow_cells::{Census, GrnConfig, GrnDataset};
use tallow_loader::Rng;

use super::drawn::Sample;
use super::pairing;
use crate::finding::{Finding, Share, counted};
use crate::session::Session;

/// Each of these faults is reported once it affects this share of the cells.
const LEFT_OUT: f64 = 0.01;
const REPEATED: f64 = 0.05;
const EMPTY: f64 = 0.05;
/// Cells with fewer values than this may be equal by chance.
const FEWEST_VALUES_TO_COMPARE: usize = 20;
/// Batches draw a condition's cells again and again, so a model would memorise fewer than this.
const FEWEST_CELLS: usize = 5;

pub(super) fn judge(
    session: &mut Session<'_>,
    screen: &GrnDataset,
    config: &GrnConfig,
) -> Result<String> {
    let census = screen.census();
    let targets = census.conditions.iter().flat_map(|(_, cells)| *cells);
    let cells: Vec<_> = targets.chain(census.controls.iter().flatten()).copied().collect();
    let used = cells.len();
    let mut rng = Rng::new(&[config.seed]).named("data");
    let sample = &Sample::draw(screen, cells, &mut rng)?;

    match no_variation(screen, sample) {
        Some(finding) => session.find([finding]),
        None => session.find(empty(screen, sample).into_iter().chain(repeated(screen, sample))),
    }
    session.find(left_out(screen, &census, used, config));
    session.find(few_cells(&census));
    session.find(few_controls(screen, &census));
    if session.config.cells.match_columns.is_none() && screen.matched_columns().is_empty() {
        let controls = Sample::draw(screen, census.controls.concat(), &mut rng)?;
        session.find(pairing::unmatched_column(screen, &census, &controls));
    }
    Ok(format!(
        "looked for variation in a sample of {}; {used} are used and {} left out",
        counted(sample.cells.len(), "cell"),
        census.unlabelled.len() + census.unmatched.len()
    ))
}

fn name(screen: &GrnDataset, cell: usize) -> &str {
    screen.data().cell_name(cell)
}

fn no_variation(screen: &GrnDataset, sample: &Sample) -> Option<Finding> {
    let selected: HashSet<_> = screen.selected_genes().collect();
    let on_selected = |row| {
        let mut profile = sample.profile(row);
        profile.retain(|(gene, _)| selected.contains(gene));
        profile
    };
    let [first, second] = *sample.cells.first_chunk()?;
    let first_profile = on_selected(0);
    if (1..sample.cells.len()).any(|row| on_selected(row) != first_profile) {
        return None;
    }
    let text = format!(
        "there is no variation: all {} sampled cells are {} on the selected genes, such as {:?} \
             and {:?}; look at `layer`, and at the step that wrote the matrix",
        sample.cells.len(),
        if first_profile.is_empty() { "zero" } else { "alike" },
        name(screen, first),
        name(screen, second)
    );
    Some(Finding::fatal_if(true, text))
}

fn empty(screen: &GrnDataset, sample: &Sample) -> Option<Finding> {
    let empty: Vec<_> =
        (0..sample.cells.len()).filter(|&row| sample.rows.row(row).len() == 0).collect();
    let share = Share::of(empty.len(), sample.cells.len());
    if !share.reaches(EMPTY) {
        return None;
    }
    Some(Finding::warning(format!(
        "{} are zero in every gene, such as {:?}; filter them out, or look at `layer`",
        share.counting("sampled cells"),
        name(screen, sample.cells[empty[0]])
    )))
}

fn repeated(screen: &GrnDataset, sample: &Sample) -> Option<Finding> {
    let mut seen = HashMap::new();
    let mut pairs = Vec::new();
    for (row, &cell) in sample.cells.iter().enumerate() {
        if sample.rows.row(row).len() < FEWEST_VALUES_TO_COMPARE {
            continue;
        }
        if let Some(earlier) = seen.insert(sample.profile(row), cell) {
            pairs.push([earlier, cell]);
        }
    }
    let share = Share::of(pairs.len(), sample.cells.len());
    if !share.reaches(REPEATED) {
        return None;
    }
    let [one, other] = pairs[0].map(|cell| name(screen, cell));
    Some(Finding::warning(format!(
        "{} are copies of another; {one:?} equals {other:?}; look for a file that was joined in twice",
        share.counting("sampled cells")
    )))
}

fn left_out(
    screen: &GrnDataset,
    census: &Census<'_>,
    used: usize,
    config: &GrnConfig,
) -> Vec<Finding> {
    let selected = used + census.unlabelled.len() + census.unmatched.len();
    let columns = [&config.condition].into_iter().chain(screen.matched_columns());
    let columns: Vec<_> = columns.map(|column| format!("{column:?}")).collect();
    let causes = [
        (
            census.unlabelled,
            format!("no label in {}", columns.join(" or ")),
            "fill in their labels",
        ),
        (
            census.unmatched,
            "no control cell in their group".into(),
            "add controls or `match` on a coarser column",
        ),
    ];
    let mut findings = Vec::new();
    for (cells, cause, remedy) in causes {
        let share = Share::of(cells.len(), selected);
        if share.reaches(LEFT_OUT) {
            findings.push(Finding::warning(format!(
                "{} are left out, having {cause}, such as {:?}; {remedy}, or leave them out on \
                 purpose with `select_labels`",
                share.counting("cells"),
                name(screen, cells[0])
            )));
        }
    }
    findings
}

fn few_cells(census: &Census<'_>) -> Option<Finding> {
    let small = census.conditions.iter().filter(|(_, cells)| cells.len() < FEWEST_CELLS);
    let (label, cells) = small.clone().min_by_key(|(_, cells)| cells.len())?;
    Some(Finding::warning(format!(
        "{} have very few cells (under {FEWEST_CELLS}), yet get as many batches as any other; \
         {label:?} has {}; leave them out with `select_labels`",
        Share::of(small.count(), census.conditions.len()).counting("conditions"),
        cells.len()
    )))
}

fn few_controls(screen: &GrnDataset, census: &Census<'_>) -> Option<Finding> {
    let groups = census.controls.iter().filter(|cells| !cells.is_empty());
    let small = groups.clone().filter(|cells| cells.len() < FEWEST_CELLS);
    let smallest = small.clone().min_by_key(|cells| cells.len())?;
    Some(Finding::warning(format!(
        "{} have very few control cells (under {FEWEST_CELLS}); that of {:?} has {}; look at \
         `control`, or `match` on a coarser column",
        Share::of(small.count(), groups.count()).counting("groups"),
        name(screen, smallest[0]),
        smallest.len()
    )))
}
