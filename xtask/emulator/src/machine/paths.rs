//! Where a warp's lanes are, when branches have parted them.
//!
//! The path that is furthest behind runs first, and paths join when they reach one instruction.

use crate::registers::Mask;

#[derive(Clone, Copy)]
pub(super) struct Path {
    pub position: usize,
    pub lanes: Mask,
    /// It is at a collective or a barrier, and lacks some lanes.
    is_waiting: bool,
}

/// All but the path that is running.
#[derive(Clone, Default)]
pub(super) struct Paths {
    paths: Vec<Path>,
    live: Mask,
}

impl Paths {
    pub fn start(&mut self, lanes: Mask) {
        self.paths.clear();
        self.live = lanes;
        self.add(0, lanes);
    }

    /// The lanes that have not ended.
    pub fn live(&self) -> Mask {
        self.live
    }

    pub fn add(&mut self, position: usize, lanes: Mask) {
        if lanes == 0 {
            return;
        }
        match self.paths.iter_mut().find(|path| path.position == position) {
            Some(path) => *path = Path { position, lanes: path.lanes | lanes, is_waiting: false },
            None => self.paths.push(Path { position, lanes, is_waiting: false }),
        }
    }

    /// Holds lanes until others join them or end.
    pub fn wait(&mut self, position: usize, lanes: Mask) {
        self.paths.push(Path { position, lanes, is_waiting: true });
    }

    pub fn end(&mut self, lanes: Mask) {
        self.live &= !lanes;
        for path in &mut self.paths {
            path.is_waiting = false;
        }
    }

    pub fn take_next(&mut self) -> Option<Path> {
        let runnable = self.paths.iter().enumerate().filter(|(_, path)| !path.is_waiting);
        let (index, _) = runnable.min_by_key(|(_, path)| path.position)?;
        Some(self.paths.swap_remove(index))
    }

    /// The position at which a path that runs on from here must look for another to join.
    pub fn next_meeting(&self, position: usize) -> usize {
        let positions = self.paths.iter().map(|path| path.position);
        positions.filter(|&other| other > position).min().unwrap_or(usize::MAX)
    }

    pub fn first(&self) -> Option<&Path> {
        self.paths.first()
    }
}
