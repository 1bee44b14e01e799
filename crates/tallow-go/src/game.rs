/// A player.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Color {
    Black,
    White,
}

impl Color {
    pub(crate) fn other(self) -> Self {
        if self == Self::Black { Self::White } else { Self::Black }
    }
}

/// An intersection, counted from 0 at the top left as in SGF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// SGF's second letter.
    pub row: u8,
    /// SGF's first letter.
    pub column: u8,
}

/// One thing that happens on the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    /// A point is emptied (`AE`).
    Clear(Point),
    /// A stone is placed without a move (`AB`, `AW`), such as a handicap stone.
    Setup(Color, Point),
    /// A move.
    Play(Color, Point),
    /// A move that places no stone.
    Pass(Color),
}

impl Action {
    pub(crate) fn is_move(&self) -> bool {
        matches!(self, Self::Play(..) | Self::Pass(_))
    }
}

/// A game's main line. Moves are taken as recorded: the rules are not checked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Game {
    /// The side of the square board.
    pub size: u8,
    /// What happens, in order. The setup of one SGF node is sorted, since SGF gives it no order.
    pub actions: Vec<Action>,
}

impl Game {
    /// A game on a board of `size` × `size`.
    pub fn new(size: u8, actions: Vec<Action>) -> Self {
        Self { size, actions }
    }

    /// The number of moves, passes included.
    pub fn moves(&self) -> usize {
        self.actions.iter().filter(|action| action.is_move()).count()
    }

    /// The number of stones placed without a move.
    pub fn setup_stones(&self) -> usize {
        self.actions.iter().filter(|action| matches!(action, Action::Setup(..))).count()
    }
}
