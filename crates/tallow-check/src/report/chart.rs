//! A line chart as inline SVG.

use super::markup::{escaped, scaled};

const WIDTH: f64 = 320.0;
const HEIGHT: f64 = 150.0;
const LEFT: f64 = 46.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 128.0;
/// Longer series are averaged down to about this many points.
const MOST_POINTS: usize = 400;

/// Both axes start at 0. A series of one point, or of nothing but zeros, would draw no line, so it
/// gives an empty string.
pub(super) fn figure(title: &str, x_unit: &str, points: &[[f64; 2]]) -> String {
    if points.len() < 2 || points.iter().all(|&[_, value]| value == 0.0) {
        return String::new();
    }
    let mean = |part: &[[f64; 2]]| {
        [0, 1].map(|axis| part.iter().map(|point| point[axis]).sum::<f64>() / part.len() as f64)
    };
    let drawn: Vec<_> =
        points.chunks(points.len().div_ceil(MOST_POINTS).max(1)).map(mean).collect();
    let end = points.iter().map(|point| point[0]).fold(f64::MIN_POSITIVE, f64::max);
    let top = round_up(drawn.iter().map(|point| point[1]).fold(0.0, f64::max));
    let x = |at: f64| LEFT + at / end * (WIDTH - LEFT - 4.0);
    let y = |value: f64| BOTTOM - value / top * (BOTTOM - TOP);

    let grid_line = |value: f64| {
        let y = y(value);
        let label = if value >= 1e4 { scaled(value) } else { (value as f32).to_string() };
        format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{WIDTH}"/><text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#,
            LEFT - 5.0,
            y + 4.0
        )
    };
    let grid = [0.0, top / 2.0, top].map(grid_line).concat();
    let line = String::from_iter(
        drawn.iter().map(|&[at, value]| format!("{:.1},{:.1} ", x(at), y(value))),
    );
    let title = escaped(title);
    let base = HEIGHT - 6.0;
    let end = (end * 10.0).round() / 10.0;
    format!(
        r#"<figure><figcaption>{title}</figcaption><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{grid}<text x="{LEFT}" y="{base}">0</text><text x="{WIDTH}" y="{base}" text-anchor="end">{end} {x_unit}</text><polyline points="{line}"/></svg></figure>"#
    )
}

/// The next of 1, 2, 3, 4, 5, 6 or 8 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    let steps = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0].map(|step| step * power);
    steps.into_iter().find(|&step| step >= value && step > 0.0).unwrap_or(1.0)
}
