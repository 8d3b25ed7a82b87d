//! Gives each block real registers from its first mention to its last. The most recently freed are taken first, because
//! they are still in the cache.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::{Instruction, Plan, ROWS, Reg, UNUSED};

/// Renumbers the registers of `plan`. `blocks` has, for each of them, the block that it is in.
pub fn registers(plan: &mut Plan, blocks: &[Range<Reg>]) {
    let mut last_mention = vec![0; blocks.len()];
    for (index, instruction) in plan.instructions.iter_mut().enumerate() {
        instruction.registers().into_iter().for_each(|reg| last_mention[blocks[*reg].start] = index);
    }
    let mut file = File { blocks, places: vec![None; blocks.len()], free: HashMap::new(), size: 0 };
    let mut reserved = [ROWS, UNUSED];
    let lasting = (reserved.iter_mut())
        .chain(plan.uniforms.iter_mut().map(|(reg, _)| reg))
        .chain(plan.arguments.iter_mut().map(|(_, reg)| reg))
        .chain(&mut plan.results);
    for reg in lasting {
        last_mention[blocks[*reg].start] = usize::MAX;
        *reg = file.place(*reg);
    }

    let mut alive = BTreeSet::new();
    for (index, instruction) in plan.instructions.iter_mut().enumerate() {
        let mut mentioned = Vec::new();
        for reg in instruction.registers() {
            mentioned.push(blocks[*reg].start);
            *reg = file.place(*reg);
        }
        alive.extend(mentioned.iter().filter(|&&block| last_mention[block] != usize::MAX).copied());
        for block in mentioned {
            if last_mention[block] == index && alive.remove(&block) {
                file.release(block);
            }
        }
        // A kernel with a guard has no tiles, so its blocks are single registers.
        if let Instruction::Guard(_, needed) = instruction {
            *needed = alive.iter().map(|&reg| file.place(reg)).chain([ROWS]).collect();
        }
    }
    plan.registers = file.size;
}

struct File<'a> {
    blocks: &'a [Range<Reg>],
    /// For the start of each block, where it is.
    places: Vec<Option<Reg>>,
    /// The places that are free, by their length.
    free: HashMap<usize, Vec<Reg>>,
    size: usize,
}

impl File<'_> {
    fn place(&mut self, reg: Reg) -> Reg {
        let block = &self.blocks[reg];
        let start = self.places[block.start].get_or_insert_with(|| {
            self.free.entry(block.len()).or_default().pop().unwrap_or_else(|| {
                self.size += block.len();
                self.size - block.len()
            })
        });
        *start + (reg - block.start)
    }

    fn release(&mut self, block: Reg) {
        self.free.entry(self.blocks[block].len()).or_default().extend(self.places[block]);
    }
}
