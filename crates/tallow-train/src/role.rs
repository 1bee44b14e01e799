/// What becomes of one parameter of a [pretrained](crate::Parameters::pretrained) model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It starts from the stored values, and is trained.
    Tuned,
    /// It keeps the stored values. It is a constant and no variable, so it costs no gradient or
    /// moments, and a checkpoint holds only its checksum.
    Frozen,
    /// It starts from random values, and is trained: a LoRA matrix, or a new head.
    New,
}
