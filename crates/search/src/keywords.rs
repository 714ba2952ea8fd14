//! BM25, by the statistics of one collection.

/// A query's further terms are ignored.
pub const MAX_TERMS: usize = 250;
/// BM25's usual saturation.
const K1: f32 = 1.2;

#[derive(Clone, Copy)]
pub struct Bm25 {
    entry_count: f32,
    mean_length: f32,
    /// From 0 to 1, how far a long entry's matches are discounted.
    length_weight: f32,
}

impl Bm25 {
    pub fn new(entry_count: u64, term_count: u64, length_weight: f32) -> Self {
        let entry_count = entry_count.max(1) as f32;
        Self { entry_count, mean_length: term_count.max(1) as f32 / entry_count, length_weight }
    }

    /// The weight of a term that `matches` entries have.
    pub fn rarity(self, matches: usize) -> f32 {
        (((self.entry_count - matches as f32).max(0.0) + 0.5) / (matches as f32 + 0.5)).ln_1p()
    }

    /// The share of that weight for an entry of `length` terms, or of the mean length. One occurrence gives about 1.
    pub fn share(self, frequency: u8, length: Option<u32>) -> f32 {
        let (frequency, length) = (f32::from(frequency), length.map_or(1.0, |length| length as f32 / self.mean_length));
        frequency * (K1 + 1.0) / (frequency + K1 * (1.0 - self.length_weight + self.length_weight * length))
    }
}
