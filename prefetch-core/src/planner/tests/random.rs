//! Every call of the planner's, in random order and with failing moves, against a model of memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use super::memory::{Cell, Fault, Memory};
use crate::planner::policy::Policy;
use crate::planner::{Access, BlockId, BufferId, Compression, PlanId, Planner, Refusal, Span, Use};

const BUDGET: usize = 256;
const GRANULE: usize = 4;

#[test]
fn no_byte_is_wrong_and_nothing_leaks() {
    let (mut decompressed_bytes, mut steps_under_a_choice, mut steps_with_an_inbox) = (0, 0, 0);
    for seed in 0..600 {
        // Shown only when the test fails, where the last line names the run.
        println!("seed {seed}");
        let policy = [Policy::Auto, Policy::Lru, Policy::Planned][seed % 3];
        let fault_rate = [0.0, 0.05][seed % 2];
        let compression = if seed % 5 == 0 { Compression::Off } else { Compression::Auto };
        let mut rng = Rng::with_seed(seed as u64);
        let mut model = Model {
            planner: Planner::new(BUDGET, GRANULE, policy).with_compression(compression),
            memory: Memory::new(BUDGET, fault_rate, rng.fork()),
            rng,
            contents: BTreeMap::new(),
            holds: Vec::new(),
            plans: Vec::new(),
            script: VecDeque::new(),
            is_steady: seed % 7 < 2,
            latest_value: 0,
            undeclared: BTreeSet::new(),
            discarded: BTreeSet::new(),
        };
        if seed % 4 < 2 {
            model.planner.allow_inbox();
        }
        for _ in 0..600 {
            // A move that fails may end a call early, but must leave everything consistent.
            let _: Result<(), Fault> = model.step();
            assert_eq!(model.planner.device_bytes(), model.memory.device_bytes());
            steps_under_a_choice += usize::from(model.planner.review.is_in_force());
            steps_with_an_inbox += usize::from(model.memory.has_inbox);
        }
        decompressed_bytes += model.planner.traffic().decompressed_bytes;
        model.finish();
    }
    assert!(decompressed_bytes > 600 * BUDGET as u64, "{decompressed_bytes}");
    assert!(steps_under_a_choice > 1000, "{steps_under_a_choice}");
    assert!(steps_with_an_inbox > 1000, "{steps_with_an_inbox}");
}

struct Model {
    planner: Planner,
    memory: Memory,
    rng: Rng,
    /// What each byte should be, where it is defined.
    contents: BTreeMap<BufferId, Vec<Option<Cell>>>,
    /// The launches and guards that are under way.
    holds: Vec<Vec<(Use, BlockId)>>,
    plans: Vec<PlanId>,
    /// Launches that are repeated in turn, so that there is something to learn and to declare.
    script: VecDeque<Vec<Use>>,
    /// Whether it does little else, so that its loop is reviewed.
    is_steady: bool,
    latest_value: Cell,
    /// The bytes that were written through a read, which other holds see only after a merge.
    undeclared: BTreeSet<(BufferId, usize)>,
    /// The borrow checker lets nothing be written through a hold from before a discard.
    discarded: BTreeSet<BufferId>,
}

impl Model {
    fn step(&mut self) -> Result<(), Fault> {
        if self.contents.len() < 8 {
            return self.create();
        }
        self.write_through_a_read()?;
        let uses: Vec<_> = (0..self.rng.usize(1..=3)).map(|_| self.any_use()).collect();
        match if self.is_steady && self.rng.u8(..10) > 0 { 0 } else { self.rng.u8(..100) } {
            0..50 if self.script.len() >= 6 => {
                self.script.rotate_left(1);
                self.launch(self.script[0].clone())?;
            }
            0..50 => self.script.push_back(uses),
            50..72 => self.launch(uses)?,
            72..82 if !self.holds.is_empty() => self.release(),
            72..84 => self.read_from_host(uses[0])?,
            86 => self.planner.push_out(&uses, &mut self.memory)?,
            87 => self.planner.will_need(&uses, &mut self.memory)?,
            88 => self.planner.keep(&uses, &mut self.memory)?,
            89..92 => self.planner.wont_need(&uses),
            92..95 => {
                let launches = self.script.iter().cycle().skip(1).take(self.rng.usize(..16));
                self.plans.extend(self.planner.declare(launches.map(Vec::as_slice)));
            }
            95..98 => self.plans.pop().into_iter().for_each(|plan| self.planner.withdraw(plan)),
            84..86 | 98 => self.discard(uses[0])?,
            _ => self.free(uses[0].buffer)?,
        }
        Ok(())
    }

    fn create(&mut self) -> Result<(), Fault> {
        let bytes = if self.rng.u8(..8) == 0 { BUDGET + 50 } else { self.rng.usize(1..100) };
        let buffer = self.planner.create(bytes);
        let on_host = self.rng.bool();
        let contents: Vec<_> = (0..bytes).map(|_| on_host.then(|| self.new_value())).collect();
        self.memory.host.insert(buffer, contents.clone());
        self.contents.insert(buffer, contents);
        if on_host {
            self.planner.start_on_host(buffer);
            return self.planner.populate(buffer, &mut self.memory);
        }
        if let Ok(hold) = self.planner.start_on_device(buffer, &mut self.memory) {
            self.holds.push(vec![hold]);
        }
        Ok(())
    }

    fn any_use(&mut self) -> Use {
        let (&buffer, contents) = self.rng.choice(&self.contents).unwrap();
        let start = self.rng.usize(..contents.len());
        let part = start..self.rng.usize(start + 1..=contents.len());
        let span = Span::from(if self.rng.bool() { part } else { 0..contents.len() });
        let accesses = [Access::Read, Access::Read, Access::Write, Access::Overwrite];
        Use { buffer, span, access: self.rng.choice(accesses).unwrap() }
    }

    /// Whether the borrow checker would allow a use beside those under way.
    fn is_allowed(&self, used: Use) -> bool {
        self.holds.iter().flatten().all(|(held, _)| {
            let overlaps = held.buffer == used.buffer && held.span.overlaps(used.span);
            !(overlaps && (held.access.writes() || used.access.writes()))
        })
    }

    fn launch(&mut self, uses: Vec<Use>) -> Result<(), Fault> {
        if !uses.iter().all(|&used| self.is_allowed(used)) {
            return Ok(());
        }
        let blocks = match self.planner.acquire(&uses, &mut self.memory) {
            Ok(blocks) => blocks,
            Err(Refusal::Mover(fault)) => return Err(fault),
            Err(Refusal::Pinned { .. }) if !self.holds.is_empty() => return Ok(()),
            Err(Refusal::TooLarge { needed }) if needed > BUDGET => return Ok(()),
            Err(refusal) => panic!("{uses:?} was refused without cause: {refusal:?}"),
        };
        for (used, &block) in uses.iter().zip(&blocks).filter(|(used, _)| used.access.reads()) {
            self.check(used.buffer, used.span, Some(block));
        }
        self.holds.push(uses.into_iter().zip(blocks).collect());
        self.write_through_a_read()?;
        let outcome = self.planner.look_ahead(&mut self.memory);
        if self.rng.u8(..10) > 0 {
            self.release();
        }
        outcome
    }

    /// Runs the kernel of some hold, unless its launch fails, and unpins.
    fn release(&mut self) {
        let hold = self.holds.swap_remove(self.rng.usize(..self.holds.len()));
        for &(used, block) in hold.iter().filter(|(used, _)| used.access.reads()) {
            for at in used.span.range() {
                if !self.undeclared.contains(&(used.buffer, at)) {
                    self.check(used.buffer, (at..at + 1).into(), Some(block));
                }
            }
        }
        let launched = self.rng.u8(..10) > 0;
        for &(used, block) in hold.iter().filter(|(used, _)| launched && used.access.writes()) {
            let values: Vec<_> = used.span.range().map(|_| self.new_value()).collect();
            self.memory.cells(used.buffer, block, used.span).copy_from_slice(&values);
            self.memory.saved(used.buffer, used.span).fill(None);
            let contents = self.contents.get_mut(&used.buffer).unwrap();
            contents.splice(used.span.range(), values.into_iter().map(Some));
            let _ = self.planner.commit(used, block, &mut self.memory);
        }
        for (used, block) in hold {
            let _ = self.planner.unpin(used, block, &mut self.memory);
        }
    }

    /// Now and then, changes one byte through a hold that is only for reading.
    fn write_through_a_read(&mut self) -> Result<(), Fault> {
        let all = Vec::from_iter(self.holds.iter().flatten().copied());
        let Some((Use { buffer, span, access }, block)) = self.rng.choice(all) else {
            return Ok(());
        };
        let at = self.rng.usize(span.range());
        let byte = Use { buffer, span: (at..at + 1).into(), access };
        if access.writes()
            || !self.is_allowed(byte)
            || self.discarded.contains(&buffer)
            || self.rng.bool()
        {
            return Ok(());
        }
        // Of two writes to one byte that nothing orders, either may win.
        if !self.undeclared.insert((buffer, at)) {
            self.planner.merge_mirrors(buffer, byte.span, &mut self.memory)?;
        }
        let value = self.new_value();
        self.memory.cells(buffer, block, byte.span)[0] = value;
        self.contents.get_mut(&buffer).unwrap()[at] = Some(value);
        Ok(())
    }

    fn read_from_host(&mut self, used: Use) -> Result<(), Fault> {
        let used = Use { access: Access::Read, ..used };
        if !self.is_allowed(used) {
            return Ok(());
        }
        self.planner.merge_mirrors(used.buffer, used.span, &mut self.memory)?;
        let mut unread = self.contents[&used.buffer].clone();
        for (span, block) in self.planner.locate(used) {
            self.check(used.buffer, span, block);
            unread[span.range()].fill(None);
            if let Some(block) = block {
                let _ = self.planner.unpin(used, block, &mut self.memory);
            }
        }
        assert!(unread[used.span.range()].iter().all(Option::is_none), "a byte was lost");
        Ok(())
    }

    /// Compares a block, or else the host's copy, with what it should hold.
    fn check(&mut self, buffer: BufferId, span: Span, block: Option<BlockId>) {
        let found = match block {
            Some(id) => self.memory.cells(buffer, id, span).iter().copied().map(Some).collect(),
            None => self.memory.saved(buffer, span).to_vec(),
        };
        for (found, &expected) in found.into_iter().zip(&self.contents[&buffer][span.range()]) {
            assert!(expected.is_none() || found == expected, "{found:?} is not {expected:?}");
        }
    }

    fn discard(&mut self, dead: Use) -> Result<(), Fault> {
        let outcome = self.planner.discard(dead, &mut self.memory);
        if !matches!(outcome, Ok(false)) {
            self.discarded.insert(dead.buffer);
            self.contents.get_mut(&dead.buffer).unwrap()[dead.span.range()].fill(None);
            self.memory.saved(dead.buffer, dead.span).fill(None);
        }
        outcome.map(drop)
    }

    fn free(&mut self, buffer: BufferId) -> Result<(), Fault> {
        self.contents.remove(&buffer);
        self.memory.host.remove(&buffer);
        self.script.retain(|uses| uses.iter().all(|used| used.buffer != buffer));
        self.holds.iter_mut().for_each(|hold| hold.retain(|(used, _)| used.buffer != buffer));
        self.planner.free(buffer, &mut self.memory)
    }

    fn finish(mut self) {
        self.memory.fault_rate = 0.0;
        while !self.holds.is_empty() {
            self.release();
        }
        assert_eq!(self.planner.pinned_bytes, 0);
        while let Some(&buffer) = self.contents.keys().next() {
            self.read_from_host(self.planner.whole_use(buffer, Access::Read)).unwrap();
            self.free(buffer).unwrap();
        }
        let Planner { blocks, advised, live_bytes, resident_bytes, .. } = &self.planner;
        assert!(blocks.is_empty() && advised.blocks.is_empty());
        assert_eq!((advised.leaving_bytes, advised.protected_bytes), (0, 0));
        assert_eq!(
            (self.planner.compressing.incompressible_bytes, self.memory.device_bytes()),
            (0, 0)
        );
        assert_eq!((*live_bytes, *resident_bytes, self.memory.device.len()), (0, 0, 0));
    }

    fn new_value(&mut self) -> Cell {
        self.latest_value += 1;
        self.latest_value
    }
}
