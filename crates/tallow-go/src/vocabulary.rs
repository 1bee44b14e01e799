use crate::sgf_properties::MAX_BOARD_SIZE;
use crate::{Action, Color, Error, Game, Point};

/// The tokens of games on one size of board.
///
/// | Id | Token | Meaning |
/// | --- | --- | --- |
/// | 0 | `<pad>` | Fills a record after its last game. |
/// | 1, 2 | `<game>`, `<end>` | Enclose a game. Black is to move. |
/// | 3 | `<pass>` | The player to move passes. |
/// | 4 | `<turn>` | The other player is to move: White starts, or a colour moves twice. |
/// | 5, 6, 7 | `<black>`, `<white>`, `<empty>` | The next point is set up so, without a move. |
/// | 8 + row × size + column | SGF's two letters | The player to move plays there. |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vocabulary {
    board_size: u8,
}

const NAMES: [&str; 8] =
    ["<pad>", "<game>", "<end>", "<pass>", "<turn>", "<black>", "<white>", "<empty>"];
pub(crate) const PAD: u32 = 0;
const GAME: u32 = 1;
pub(crate) const END: u32 = 2;
const PASS: u32 = 3;
const TURN: u32 = 4;
const BLACK: u32 = 5;
const WHITE: u32 = 6;
const EMPTY: u32 = 7;
const FIRST_POINT: u32 = 8;

impl Vocabulary {
    /// For a board of 1 to 52 lines.
    pub fn new(board_size: u8) -> Result<Self, Error> {
        if !(1..=MAX_BOARD_SIZE).contains(&board_size) {
            let problem = format!("must be 1 to {MAX_BOARD_SIZE}, not {board_size}");
            return Err(Error::setting("board_size", problem));
        }
        Ok(Self { board_size })
    }

    /// The side of the board.
    pub fn board_size(self) -> u8 {
        self.board_size
    }

    /// The number of ids: 369 for 19×19.
    pub fn size(self) -> u32 {
        FIRST_POINT + u32::from(self.board_size).pow(2)
    }

    /// An id's name.
    pub fn name(self, id: u32) -> Option<String> {
        let letter = |line: u8| char::from(if line < 26 { b'a' + line } else { b'A' + line - 26 });
        let of_point = |point: Point| String::from_iter([letter(point.column), letter(point.row)]);
        NAMES.get(id as usize).map(|&name| name.to_owned()).or_else(|| self.point(id).map(of_point))
    }

    /// A game's tokens, or `None` if it is not on this board.
    pub fn encode(self, game: &Game) -> Option<Vec<u32>> {
        let mut ids = Vec::with_capacity(game.actions.len() + 2);
        let mut to_move = Color::Black;
        ids.push(GAME);
        for &action in &game.actions {
            if let Action::Play(color, _) | Action::Pass(color) = action {
                if color != to_move {
                    ids.push(TURN);
                }
                to_move = color.other();
            }
            match action {
                Action::Play(_, point) => ids.push(self.id(point)?),
                Action::Pass(_) => ids.push(PASS),
                Action::Setup(Color::Black, point) => ids.extend([BLACK, self.id(point)?]),
                Action::Setup(Color::White, point) => ids.extend([WHITE, self.id(point)?]),
                Action::Clear(point) => ids.extend([EMPTY, self.id(point)?]),
            }
        }
        ids.push(END);
        (game.size == self.board_size).then_some(ids)
    }

    /// The games in a record's tokens. A last game without its `<end>`, as a model may generate
    /// it, is given as far as it goes. Where games are continued, join a split's records first.
    pub fn decode(self, ids: &[u32]) -> Result<Vec<Game>, Error> {
        let mut games = Vec::new();
        // The actions of the game that has begun and not ended.
        let mut open = None;
        let mut to_move = Color::Black;
        let mut ids = ids.iter().copied().enumerate();
        let wrong = |position, id, expected| {
            let name = self.name(id).unwrap_or_else(|| format!("the unknown id {id}"));
            Error::Token { position, cause: format!("expected {expected}, found {name}") }
        };
        while let Some((position, id)) = ids.next() {
            let Some(actions): Option<&mut Vec<_>> = open.as_mut() else {
                match id {
                    GAME => {
                        open = Some(Vec::new());
                        to_move = Color::Black;
                    }
                    PAD => {}
                    _ => return Err(wrong(position, id, "<game> or <pad>")),
                }
                continue;
            };
            match (id, self.point(id)) {
                (END, _) => games.extend(open.take()),
                (TURN, _) => {}
                (PASS, _) => actions.push(Action::Pass(to_move)),
                (_, Some(point)) => actions.push(Action::Play(to_move, point)),
                (BLACK | WHITE | EMPTY, _) => {
                    let Some((position, next)) = ids.next() else { break };
                    let point = self.point(next).ok_or_else(|| wrong(position, next, "a point"))?;
                    actions.push(match id {
                        BLACK => Action::Setup(Color::Black, point),
                        WHITE => Action::Setup(Color::White, point),
                        _ => Action::Clear(point),
                    });
                    continue;
                }
                _ => return Err(wrong(position, id, "a move, a setup or <end>")),
            }
            to_move = to_move.other();
        }
        Ok(games
            .into_iter()
            .chain(open)
            .map(|actions| Game::new(self.board_size, actions))
            .collect())
    }

    pub(crate) fn id(self, Point { row, column }: Point) -> Option<u32> {
        let id = FIRST_POINT + u32::from(row) * u32::from(self.board_size) + u32::from(column);
        (row.max(column) < self.board_size).then_some(id)
    }

    pub(crate) fn point(self, id: u32) -> Option<Point> {
        let index = id.checked_sub(FIRST_POINT)?;
        let side = u32::from(self.board_size);
        let point = Point { row: (index / side) as u8, column: (index % side) as u8 };
        (id < self.size()).then_some(point)
    }
}
