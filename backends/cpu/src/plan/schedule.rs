//! Puts off each lookup's loads, and all that depends on them, until some later lookups have asked for their rows. Memory
//! then works while the maths in between does.

use super::{Instruction, Reg};

/// How many lookups are under way at once. On two Zen 5 cores, a lattice of 64 MB infers in 12 ms, and in 16 if each
/// lookup asks for all its rows just before it loads them.
const UNDER_WAY: usize = 12;

/// `instructions` in their new order. No two of them have been given the same register yet.
pub fn overlap_lookups(instructions: Vec<Instruction>, registers: usize) -> Vec<Instruction> {
    // Time is counted in lookups.
    let (mut ready, mut now, mut last) = (vec![0; registers], 0, 0);
    let mut time = |instruction: &mut Instruction| {
        let (results, delay) = match instruction {
            Instruction::Copy(..) | Instruction::Unary(..) | Instruction::Binary(..) | Instruction::Select(..) => {
                (1, 0)
            }
            Instruction::Load(_, columns) => (columns.len(), 0),
            Instruction::Locate(_) => {
                now += 1;
                (1, UNDER_WAY)
            }
            // The rest have effects or use whole blocks, so nothing passes them.
            _ => {
                now = last;
                return last;
            }
        };
        let regs: Vec<Reg> = instruction.registers().into_iter().map(|reg| *reg).collect();
        let time = regs[results..].iter().fold(now, |time, &reg| time.max(ready[reg]));
        regs[..results].iter().for_each(|&reg| ready[reg] = time + delay);
        last = last.max(time);
        time
    };
    let mut timed: Vec<_> = instructions.into_iter().map(|mut it| (time(&mut it), it)).collect();
    timed.sort_by_key(|(time, _)| *time);
    timed.into_iter().map(|(_, instruction)| instruction).collect()
}
