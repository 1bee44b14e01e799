//! Several runs' curves of one metric, in characters.

use console::{Color, Style, Term};
use tallow_runs::{Series, Stretch};

use crate::chart::range_of;
use crate::table::significant;

const MARKS: &str = "*o+x@%&=abcdefghijkmnpqrstuvwyz";
const COLOURS: [Color; 6] =
    [Color::Blue, Color::Red, Color::Green, Color::Magenta, Color::Cyan, Color::Yellow];
const SEVERAL_RUNS: char = '#';
/// Drawn from a column's least value to its greatest, so that a spike shows.
const SPREAD: char = '·';
const NOT_FINITE: char = '!';

const ROWS: usize = 15;
const LABEL_WIDTH: usize = 11;
const WIDTH_IN_A_FILE: usize = 80;

pub(super) fn mark_of(run: usize) -> char {
    MARKS.as_bytes()[run % MARKS.len()].into()
}

pub(super) struct Plot {
    /// The top row first.
    cells: Vec<Vec<Cell>>,
    steps: [u64; 2],
    /// The range of the values, or of their logarithms.
    heights: [f64; 2],
    is_log: bool,
}

/// Where two fall on one cell, the later variant is drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Empty,
    Spread(usize),
    Mean(usize),
    Several,
    NotFinite(usize),
}

impl Plot {
    pub(super) fn of(runs: &[Option<&Series>], is_log: bool) -> Self {
        let width =
            Term::stdout().size_checked().map_or(WIDTH_IN_A_FILE, |(_, width)| width.into());
        Self::with_columns(runs, is_log, width.clamp(40, 160) - LABEL_WIDTH - 3)
    }

    fn with_columns(runs: &[Option<&Series>], is_log: bool, columns: usize) -> Self {
        let stretches = || runs.iter().flatten().flat_map(|series| series.stretches());
        let steps = || stretches().flat_map(|stretch| [stretch.first_step, stretch.last.step]);
        let mut plot = Self {
            cells: vec![vec![Cell::Empty; columns]; ROWS],
            steps: [steps().min(), steps().max()].map(Option::unwrap_or_default),
            heights: [0.0; 2],
            is_log,
        };
        let extremes = stretches().filter_map(|stretch| stretch.extremes).flatten();
        plot.heights = range_of(extremes.filter_map(|sample| plot.height_of(sample.value)));
        for (run, series) in runs.iter().enumerate() {
            if let Some(series) = series {
                plot.draw(run, series);
            }
        }
        plot
    }

    /// A log scale has no place for zero or less.
    fn height_of(&self, value: f64) -> Option<f64> {
        let height = if self.is_log { value.ln() } else { value };
        height.is_finite().then_some(height)
    }

    fn row_of(&self, value: f64) -> Option<usize> {
        let [low, high] = self.heights;
        // The values are halved first, since their difference may overflow.
        let share = (high / 2.0 - self.height_of(value)? / 2.0) / (high / 2.0 - low / 2.0);
        let row = if high > low { (share * (ROWS - 1) as f64).round() as usize } else { ROWS / 2 };
        Some(row.min(ROWS - 1))
    }

    fn column_of(&self, step: u64) -> usize {
        let [first, last] = self.steps;
        let share = (step - first) as f64 / (last - first).max(1) as f64;
        (share * (self.cells[0].len() - 1) as f64).round() as usize
    }

    fn draw(&mut self, run: usize, series: &Series) {
        let mut columns = vec![None::<Stretch>; self.cells[0].len()];
        for &stretch in series.stretches() {
            let column =
                &mut columns[self.column_of(stretch.first_step.midpoint(stretch.last.step))];
            *column = Some(column.map_or(stretch, |before| before.and(stretch)));
        }
        for (column, stretch) in columns.into_iter().enumerate() {
            if let Some(stretch) = stretch {
                self.draw_column(run, column, stretch);
            }
        }
    }

    fn draw_column(&mut self, run: usize, column: usize, stretch: Stretch) {
        if stretch.not_finite.is_some() {
            self.put(0, column, Cell::NotFinite(run));
        }
        let Some([least, greatest]) = stretch.extremes else { return };
        let Some(top) = self.row_of(greatest.value) else { return };
        for row in top..=self.row_of(least.value).unwrap_or(ROWS - 1) {
            self.put(row, column, Cell::Spread(run));
        }
        self.put(self.row_of(stretch.mean).unwrap_or(ROWS - 1), column, Cell::Mean(run));
    }

    fn put(&mut self, row: usize, column: usize, new: Cell) {
        let cell = &mut self.cells[row][column];
        *cell = match (*cell, new) {
            (Cell::Mean(_), Cell::Mean(_)) => Cell::Several,
            (old, new) => old.max(new),
        };
    }

    pub(super) fn render(&self) -> String {
        let mut text = String::new();
        for (row, cells) in self.cells.iter().enumerate() {
            let label = self.label_of(row).unwrap_or_default();
            let axis = if label.is_empty() { '│' } else { '┤' };
            let drawn: String = cells.iter().map(|cell| cell.render()).collect();
            text += &format!("{label:>LABEL_WIDTH$} {axis}{}\n", drawn.trim_end());
        }
        let columns = self.cells[0].len();
        let [first, last] = self.steps.map(|step| step.to_string());
        let rest = columns.saturating_sub(first.len());
        text += &format!("{:LABEL_WIDTH$} └{}\n", "", "─".repeat(columns));
        text + &format!("{:>LABEL_WIDTH$}  {first}{last:>rest$}\n", "step")
    }

    /// Only the top, middle and bottom rows have a label.
    fn label_of(&self, row: usize) -> Option<String> {
        let [low, high] = self.heights;
        let height = match row {
            0 if high > low => high,
            _ if row == ROWS / 2 => low.midpoint(high),
            _ if row == ROWS - 1 && high > low => low,
            _ => return None,
        };
        (!height.is_nan()).then(|| significant(if self.is_log { height.exp() } else { height }))
    }
}

impl Cell {
    /// In colour only on a terminal.
    fn render(self) -> String {
        let (character, run) = match self {
            Self::Empty => return " ".into(),
            Self::Several => return SEVERAL_RUNS.into(),
            Self::Spread(run) => (SPREAD, run),
            Self::Mean(run) => (mark_of(run), run),
            Self::NotFinite(run) => (NOT_FINITE, run),
        };
        Style::new().fg(COLOURS[run % COLOURS.len()]).apply_to(character).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chart::series_of;

    /// Each column from the top, with `.` for an empty cell.
    fn columns(runs: &[Series], is_log: bool, count: usize) -> Vec<String> {
        console::set_colors_enabled(false);
        let plot = Plot::with_columns(&Vec::from_iter(runs.iter().map(Some)), is_log, count);
        let column = |at: usize| plot.cells.iter().map(|row| row[at].render()).collect::<String>();
        (0..count).map(|at| column(at).replace(' ', ".")).collect()
    }

    #[test]
    fn curves_cross_and_a_log_scale_spaces_powers_evenly() {
        let crossing = [series_of([0.0, 7.0, 14.0]), series_of([14.0, 7.0, f64::NAN])];
        assert_eq!(
            columns(&crossing, false, 3),
            ["o.............*", ".......#.......", "!.............."]
        );
        let powers = [series_of([100.0, 10.0, 1.0, 0.0])];
        let expected = ["*..............", ".......*.......", "..............*", "..............."];
        assert_eq!(columns(&powers, true, 4), expected);
    }

    #[test]
    fn one_point_in_a_million_reaches_the_top() {
        let spiked = [series_of((0..1_000_000).map(|at| if at == 500_000 { 9.0 } else { 1.0 }))];
        assert_eq!(
            columns(&spiked, false, 3),
            ["..............*", "··············*", "..............*"]
        );
    }
}
