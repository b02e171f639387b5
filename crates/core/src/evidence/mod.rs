//! What earlier observations say about a drift: whether AWS moved, who moved it, and whether it has come back.

mod attribution;
mod known_values;
mod last_seen;
mod moves;
mod proof;
pub use self::{
    attribution::{Attribution, Attributions},
    known_values::{KnownValues, ValuesBefore},
    last_seen::{Comparison, LastSeen, ObservedFields, UNKNOWN_REVISION},
    moves::{MoveContext, Moves, Precedent, Protection},
    proof::Evidence,
};
