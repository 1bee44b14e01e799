//! Points that two views share, found without the poses.

use std::collections::HashMap;

use tallow_multiview::TiePoint;

use super::features::Feature;
use super::geometry::{Camera, Pixel, distance};

/// The descriptors of a match differ in at most this many of their 256 bits.
const MOST_DIFFERING: u32 = 64;
/// The best candidate's distance must be below this share of the next one's (Lowe's ratio test).
const MOST_AMBIGUOUS: f64 = 0.8;
/// A match is kept if this many others are near it in both views.
const SUPPORTERS: usize = 3;
const NEAR_PIXELS: f64 = 40.0;
const MOST_TIE_POINTS: usize = 200;

/// One point's pixel in each of two views.
pub(super) type Match = [Pixel; 2];

pub(super) fn by_appearance(first: &[Feature], second: &[Feature]) -> Vec<Match> {
    let mutual = |(position, feature)| {
        let other = &second[clear_best(feature, second)?];
        (clear_best(other, first)? == position).then_some([feature.pixel, other.pixel])
    };
    let matches: Vec<Match> = first.iter().enumerate().filter_map(mutual).collect();
    // True matches move with their neighbours, and false ones scatter.
    let is_supported = |one: &Match| {
        let is_near =
            |other: &&Match| (0..2).all(|view| distance(one[view], other[view]) < NEAR_PIXELS);
        matches.iter().filter(is_near).count() > SUPPORTERS
    };
    matches.iter().copied().filter(is_supported).collect()
}

fn clear_best(feature: &Feature, candidates: &[Feature]) -> Option<usize> {
    let mut best = (u32::MAX, 0);
    let mut next = u32::MAX;
    for (position, candidate) in candidates.iter().enumerate() {
        let distance = feature.distance(candidate);
        next = next.min(distance.max(best.0));
        best = best.min((distance, position));
    }
    let is_clear = best.0 <= MOST_DIFFERING && f64::from(best.0) < MOST_AMBIGUOUS * f64::from(next);
    is_clear.then_some(best.1)
}

/// The matches that a reconstruction's own points give.
pub(super) fn by_id([first, second]: [(&Camera, &[TiePoint]); 2]) -> Vec<Match> {
    let (first_camera, first_points) = first;
    let (second_camera, second_points) = second;
    let second_rays: HashMap<_, _> =
        second_points.iter().map(|point| (point.id, point.ray)).collect();
    let mut matches = Vec::new();
    for point in first_points {
        if let Some(&second_ray) = second_rays.get(&point.id) {
            matches.push([first_camera.pixel(point.ray), second_camera.pixel(second_ray)]);
        }
    }
    let stride = matches.len().div_ceil(MOST_TIE_POINTS).max(1);
    matches.into_iter().step_by(stride).collect()
}
