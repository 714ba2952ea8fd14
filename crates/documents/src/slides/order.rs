//! Puts a slide's content in the order in which it is seen. The file has it in the order in which it was drawn.

use crate::{geometry::Rect, markdown::table};

/// Boxes often overlap a little where their text does not, so only this share of each counts.
const CORE: f32 = 0.7;

#[derive(Clone)]
pub struct Block {
    pub rect: Rect,
    pub text: String,
    /// Whether it is plain text, which can stand in a table's cell.
    pub is_text: bool,
}

/// Reads from top to bottom and from left to right. Boxes that form a grid become a table, since it is not known
/// whether a figure belongs with the name above it or with the one beside it.
pub fn arrange(blocks: Vec<Block>) -> Vec<String> {
    let rows: Vec<Vec<Vec<Block>>> = split(blocks, vertical).into_iter().map(|row| split(row, horizontal)).collect();
    let mut texts = Vec::new();
    for grid in rows.chunk_by(|upper, lower| are_aligned(upper, lower)) {
        if grid.len() > 1 {
            let cell = |blocks: &Vec<Block>| arrange(blocks.clone()).join("\n");
            texts.push(table(&grid.iter().map(|row| row.iter().map(cell).collect()).collect::<Vec<_>>()));
            continue;
        }
        for row in grid {
            match &row[..] {
                [overlapping] => texts.extend(overlapping.iter().map(|block| block.text.clone())),
                columns => texts.extend(columns.iter().cloned().flat_map(arrange)),
            }
        }
    }
    texts
}

type Extent = fn(Rect) -> (f32, f32);

fn vertical(rect: Rect) -> (f32, f32) {
    (rect.top, rect.bottom)
}

fn horizontal(rect: Rect) -> (f32, f32) {
    (rect.left, rect.right)
}

/// Splits the blocks at each gap that runs all the way across them. Each group is sorted from top to bottom.
fn split(mut blocks: Vec<Block>, extent: Extent) -> Vec<Vec<Block>> {
    let core = |block: &Block| {
        let (start, end) = extent(block.rect);
        let margin = (end - start) * (1.0 - CORE) / 2.0;
        (start + margin, end - margin)
    };
    blocks.sort_by(|a, b| core(a).0.total_cmp(&core(b).0));
    let (mut groups, mut reach) = (Vec::<Vec<Block>>::new(), f32::MIN);
    for block in blocks {
        let (start, end) = core(&block);
        match groups.last_mut().filter(|_| start <= reach) {
            Some(group) => group.push(block),
            None => groups.push(vec![block]),
        }
        reach = reach.max(end);
    }
    groups.iter_mut().for_each(|group| group.sort_by(|a, b| a.rect.top.total_cmp(&b.rect.top)));
    groups
}

fn are_aligned(upper: &[Vec<Block>], lower: &[Vec<Block>]) -> bool {
    let bounds = |cell: &Vec<Block>| Rect::around(cell.iter().map(|block| block.rect)).unwrap_or_default();
    let overlaps = |(above, below)| bounds(above).intersection(bounds(below)).width() > 0.0;
    upper.len() > 1
        && upper.len() == lower.len()
        && upper.iter().chain(lower).flatten().all(|block| block.is_text)
        && upper.iter().zip(lower).all(overlaps)
}
