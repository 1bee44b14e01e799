//! Launches flash attention. problem.cuh has its design.

use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::{self, Read, Struct, Write};
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried};
use super::{Cuda, Grid, PACK, PRELUDE, WARP, arguments, kernel};
use crate::attention::problem::{KEYS, Problem, QUERIES, VALUES};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};
use crate::rotary::{Positions, Turn};
use crate::{Attention, Rotary};

static SOURCE: Source = Source {
    name: "attention.cu",
    parts: &[
        PRELUDE,
        include_str!("tiles.cuh"),
        include_str!("visibility.cuh"),
        include_str!("problem.cuh"),
        include_str!("forward.cu"),
        include_str!("backward.cu"),
    ],
};

pub(super) const HEAD_WIDTHS: [usize; 3] = [32, 64, 128];
/// The kernels count a row's tokens in an `int`, and add two such counts.
const MOST_TOKENS: usize = 1 << 30;
/// As in tiles.cuh.
const WARPS: usize = 4;
/// The tokens in a streamed tile. The backward kernels have more sums to keep in registers.
const FORWARD_TOKENS: usize = 64;
const BACKWARD_TOKENS: usize = 32;

/// How the kernels cut up heads of one width.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    head_width: usize,
    /// The rows that one warp owns: as many as leave its sums in registers.
    warp_rows: usize,
}

impl Tiling {
    pub(super) fn for_heads_of(head_width: usize) -> Self {
        Self { head_width, warp_rows: if head_width <= 64 { 32 } else { 16 } }
    }

    pub(super) fn kernel(self, name: &'static str, dtype: DType) -> Kernel {
        let macros = [
            ("HEAD_WIDTH", self.head_width),
            ("WARP_ROWS", self.warp_rows),
            ("FORWARD_TOKENS", FORWARD_TOKENS),
            ("BACKWARD_TOKENS", BACKWARD_TOKENS),
        ];
        kernel(&SOURCE, name, dtype, &macros)
    }

    fn block_rows(self) -> usize {
        WARPS * self.warp_rows
    }

    /// The shared memory for `own_tiles` tiles that the block owns, and for four streamed tiles.
    fn tile_bytes(self, own_tiles: usize, streamed_tokens: usize) -> usize {
        let rows = own_tiles * self.block_rows() + 4 * streamed_tokens;
        rows * (self.head_width + PACK) * size_of::<u16>()
    }
}

impl Cuda {
    pub(crate) fn has_attention(&self, dtype: DType, head_width: usize) -> bool {
        [DType::BF16, DType::F16].contains(&dtype)
            && HEAD_WIDTHS.contains(&head_width)
            && self.0.gpu.compute_capability() >= (8, 0)
    }
}

/// It saves the inputs with queries and keys rotated, each query's log total, and the output.
impl Backend<Cuda> for Problem {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let inputs = self.rotated(cuda, inputs)?;
        let call = Call::new(cuda, self, &inputs)?;
        let extents = call.extents(QUERIES)?;
        let output = cuda.unwritten_like(&call.views[QUERIES])?;
        let log_totals =
            cuda.unwritten(self.batch * self.heads(QUERIES) * self.queries, DType::F32)?;
        call.launch(
            "attention_forward",
            call.grid(QUERIES, call.tiling.tile_bytes(1, FORWARD_TOKENS)),
            arguments![
                call.problem(QUERIES, extents.as_ref()),
                heads(Write, &output),
                Write(&log_totals),
                self.scale()
            ],
        )?;
        Ok(Forward::new(output).saving(&inputs).saving([&log_totals]).saving_output(0))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let (inputs, others) = pass.saved.split_at(self.input_heads.len());
        let log_totals = &others[0];
        let output = &others[1];
        let call = Call::new(cuda, self, inputs)?;
        let gradient = in_whole_packs(pass.gradient()?)?;
        let means = cuda.unwritten_like(log_totals)?;
        let gradients = inputs.iter().map(|input| cuda.unwritten_like(input));
        let gradients = gradients.collect::<Result<Vec<_>>>()?;
        let tile_bytes = call.tiling.tile_bytes(2, BACKWARD_TOKENS);

        call.launch(
            "attention_backward_queries",
            call.grid(QUERIES, tile_bytes),
            arguments![
                call.problem(QUERIES, call.extents(QUERIES)?.as_ref()),
                heads(Read, output),
                heads(Read, &gradient),
                log_totals,
                Write(&means),
                heads(Write, &self.view(QUERIES, &gradients)?),
                self.scale()
            ],
        )?;
        // Two buffers each, of log totals and of means.
        let number_bytes = 4 * BACKWARD_TOKENS * size_of::<f32>();
        call.launch(
            "attention_backward_keys",
            call.grid(KEYS, tile_bytes + number_bytes),
            arguments![
                call.problem(KEYS, call.extents(KEYS)?.as_ref()),
                heads(Read, &gradient),
                log_totals,
                &means,
                heads(Write, &self.view(KEYS, &gradients)?),
                heads(Write, &self.view(VALUES, &gradients)?),
                self.scale()
            ],
        )?;
        Ok(gradients.into_iter().map(Some).collect())
    }
}

impl Problem {
    /// Rotating within the kernels would turn each key once for every block of queries.
    fn rotated(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Some(rotary) = &self.settings.rotary else {
            return inputs.iter().map(in_whole_packs).collect();
        };
        let turn = |role: usize, turned_heads: usize| {
            let positions = Positions::From(self.first_position(role));
            cuda.turn(rotary, &inputs[role], turned_heads, positions, Turn::Forward)
        };
        if inputs.len() == 1 {
            return Ok(vec![turn(QUERIES, self.heads(QUERIES) + self.heads(KEYS))?]);
        }
        let queries = turn(QUERIES, self.heads(QUERIES))?;
        Ok(vec![queries, turn(KEYS, self.heads(KEYS))?, in_whole_packs(&inputs[VALUES])?])
    }
}

/// A view, such as the filled part of a cache of keys, is copied only if its tokens are not aligned.
fn in_whole_packs(tokens: &Tensor) -> Result<Tensor> {
    let stride = tokens.stride();
    let starts = [tokens.layout().start_offset(), stride[0], stride[1]];
    if stride[2] == 1 && starts.iter().all(|start| start.is_multiple_of(PACK)) {
        return Ok(tokens.clone());
    }
    tokens.force_contiguous()
}

/// The struct `Heads` of the CUDA source.
fn heads<'a>(access: fn(&'a Tensor) -> Argument<'a>, tokens: &'a Tensor) -> Argument<'a> {
    Struct(arguments![access(tokens), tokens.stride()[0], tokens.stride()[1]])
}

/// What the launches of one pass share.
struct Call<'a> {
    cuda: &'a Cuda,
    problem: &'a Problem,
    tiling: Tiling,
    /// The queries, the keys and the values.
    views: Vec<Tensor>,
    /// For the queries and for the keys: cosines and sines from their first position on.
    tables: Vec<[Tensor; 2]>,
}

impl<'a> Call<'a> {
    fn new(cuda: &'a Cuda, problem: &'a Problem, inputs: &[Tensor]) -> Result<Self> {
        let views = [QUERIES, KEYS, VALUES].map(|role| problem.view(role, inputs));
        let mut tables = Vec::new();
        if let Some(rotary) = &problem.settings.rotary {
            for role in [QUERIES, KEYS] {
                let own = |table: &Tensor| {
                    table.narrow(0, problem.first_position(role), problem.length(role))
                };
                tables.push([own(&rotary.cos)?, own(&rotary.sin)?]);
            }
        }
        let tiling = Tiling::for_heads_of(problem.head_width);
        Ok(Self { cuda, problem, tiling, views: views.into_iter().collect::<Result<_>>()?, tables })
    }

    fn launch(&self, name: &'static str, grid: Grid, arguments: Vec<Argument<'_>>) -> Result<()> {
        self.cuda.launch(self.tiling.kernel(name, self.views[QUERIES].dtype()), grid, arguments)
    }

    /// For a kernel whose blocks own the queries, or the keys.
    fn grid(&self, owned: usize, shared_bytes: usize) -> Grid {
        let tiles = self.problem.length(owned).div_ceil(self.tiling.block_rows());
        let blocks = self.problem.batch * self.problem.heads(owned) * tiles;
        Grid { shared_bytes, ..Grid::blocks(blocks, WARPS * WARP) }
    }

    /// With segments, for each group of owned tokens, the range of the other side's tokens that may
    /// share a segment with them.
    fn extents(&self, owned: usize) -> Result<Option<Tensor>> {
        let Some(segments) = &self.problem.settings.segments else { return Ok(None) };
        let other = if owned == QUERIES { KEYS } else { QUERIES };
        let length = self.problem.length(owned);
        let groups = self.problem.batch * length.div_ceil(self.tiling.warp_rows);
        let extents = self.cuda.unwritten((groups, 2), DType::U32)?;
        self.launch(
            "attention_extents",
            Grid::blocks(groups, WARP),
            arguments![
                &segments[owned],
                &segments[other],
                Write(&extents),
                length,
                self.problem.length(other)
            ],
        )?;
        Ok(Some(extents))
    }

    /// The struct `Problem` of the CUDA source. A kernel reads only the extents of the side that it
    /// owns.
    fn problem<'b>(&'b self, owned: usize, extents: Option<&'b Tensor>) -> Argument<'b> {
        let settings = &self.problem.settings;
        let is_interleaved = settings.rotary.as_ref().is_some_and(|rotary| rotary.is_interleaved);
        let window = if settings.is_causal { self.problem.window() } else { 0 };
        let tokens = |role: usize| {
            let tables = self.tables.get(role);
            Struct(arguments![
                self.problem.length(role),
                self.problem.heads(role),
                settings.segments.as_ref().map(|segments| &segments[role]),
                if role == owned { extents } else { None },
                tables.map(|[cos, _]| cos),
                tables.map(|[_, sin]| sin),
                is_interleaved
            ])
        };
        let mut fields = arguments![tokens(QUERIES), tokens(KEYS), window];
        fields.extend(self.views.iter().map(|view| heads(Read, view)));
        Struct(fields)
    }
}

impl Tried for Problem {
    fn trial(&self, cuda: &Cuda, dtype: DType) -> Option<Trial> {
        let fits = self.queries.max(self.keys) < MOST_TOKENS;
        let trial = Trial { name: self.name(), variant: self.head_width, run: try_kernels };
        (fits && cuda.has_attention(dtype, self.head_width)).then_some(trial)
    }
}

/// Every setting at once, on a row that ends within its second block. Then interleaved pairs,
/// and then no setting.
fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let head_width = inputs.variant;
    let length = Tiling::for_heads_of(head_width).block_rows() + 9;
    let rotary = Rotary::new(head_width, length, 100.0, &inputs.device)?;
    let attention = Attention::new(2)
        .with_kv_heads(1)
        .causal()
        .with_window(40)
        .with_rotary(rotary.clone())
        .with_segments(&inputs.integers(&[1, length], |token| u32::from(token >= 20))?);
    let packed: &[usize] = &[1, length, 4 * head_width];
    let mut tensors = inputs.differentiate(&[packed], |x| attention.forward_packed(&x[0]))?;

    let interleaved = Attention::new(1).with_rotary(rotary.interleaved());
    let short: &[usize] = &[1, 9, 3 * head_width];
    tensors.extend(inputs.differentiate(&[short], |x| interleaved.forward_packed(&x[0]))?);

    let keys: &[usize] = &[1, 70, head_width];
    let across = |x: &[Tensor]| Attention::new(1).forward(&x[0], &x[1], &x[2]);
    tensors.extend(inputs.differentiate(&[&[1, 5, head_width], keys, keys], across)?);
    Ok(tensors)
}
