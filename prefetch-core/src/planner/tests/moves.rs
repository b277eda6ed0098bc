//! What single views, hints and plans move.

use fastrand::Rng;

use super::rig::{MIB, Rig};
use crate::planner::policy::Policy;
use crate::planner::{Access, Action, BufferId, Refusal, Span, Use};

const GIB: usize = 1024 * MIB;
const POLICIES: [Policy; 3] = [Policy::Auto, Policy::Lru, Policy::Planned];

/// For each policy, a rig with room for four buffers and those four, which have been read in turn.
fn full_rigs() -> impl Iterator<Item = (Rig, [BufferId; 4])> {
    POLICIES.into_iter().map(|policy| {
        let mut rig = Rig::new(4 * MIB, policy);
        let buffers = [(); 4].map(|()| read_new(&mut rig));
        (rig, buffers)
    })
}

fn read_new(rig: &mut Rig) -> BufferId {
    let buffer = rig.on_host(MIB);
    rig.launch(&[rig.reading(buffer)]);
    buffer
}

fn scan(rig: &mut Rig, buffers: usize) {
    for _ in 0..buffers {
        read_new(rig);
    }
}

#[test]
fn a_small_view_of_a_spilled_buffer_moves_only_its_bytes() {
    for (policy, budget) in POLICIES.into_iter().flat_map(|p| [(p, 2 * GIB), (p, 64 * MIB)]) {
        let mut rig = Rig::new(budget, policy);
        let buffer = rig.on_host(GIB);
        let view = Use { buffer, span: Span::from(300 * MIB..301 * MIB), access: Access::Write };
        rig.launch(&[view]);
        assert_eq!((rig.loaded(), rig.planner.device_bytes()), (MIB, MIB));

        rig.on_device(budget);
        assert_eq!(rig.written_back(), MIB);
    }
}

#[test]
fn a_write_only_use_loads_nothing_even_ahead() {
    for policy in POLICIES {
        let mut rig = Rig::new(100 * MIB, policy);
        let buffers: Vec<_> = (0..150).map(|_| rig.on_host(MIB)).collect();
        let overwrite = |&buffer| [rig.planner.whole_use(buffer, Access::Overwrite)];
        let launches: Vec<_> = buffers.iter().cycle().take(600).map(overwrite).collect();
        rig.planner.declare(launches.iter().map(|uses| &uses[..]));
        for uses in &launches {
            rig.launch(uses);
        }
        assert_eq!(rig.loaded(), 0, "{policy}");
    }
}

#[test]
fn a_refused_launch_pins_nothing() {
    for (mut rig, [a, b, c, d]) in full_rigs() {
        let large = rig.on_host(2 * MIB);
        let too_many = [a, b, c, large].map(|buffer| rig.reading(buffer));
        let refusal = rig.planner.acquire(&too_many, &mut rig.log);
        assert_eq!(refusal, Err(Refusal::TooLarge { needed: 5 * MIB }));

        rig.planner.acquire(&[rig.reading(d)], &mut rig.log).unwrap();
        let refusal = rig.planner.acquire(&too_many[1..], &mut rig.log);
        assert_eq!(refusal, Err(Refusal::Pinned { needed: 4 * MIB, pinned: MIB }));
    }
}

#[test]
fn look_ahead_never_pushes_out_what_is_needed_sooner() {
    let (mut rng, mut evictions) = (Rng::with_seed(1), 0);
    for capacity in [2, 5, 40, 100] {
        let mut rig = Rig::new(capacity * MIB, Policy::Planned);
        let buffers: Vec<_> = (0..capacity * 3 / 2).map(|_| rig.on_host(MIB)).collect();
        let order: Vec<_> = (0..1000).map(|_| *rng.choice(&buffers).unwrap()).collect();
        let launches: Vec<_> = order.iter().map(|&buffer| [rig.reading(buffer)]).collect();
        rig.planner.declare(launches.iter().map(|uses| &uses[..]));

        for (now, &[used]) in launches.iter().enumerate() {
            let blocks = rig.planner.acquire(&[used], &mut rig.log).unwrap();
            rig.log.clear();
            let Ok(()) = rig.planner.look_ahead(&mut rig.log);
            let wait = |buffer| order[now..].iter().take_while(|&&next| next != buffer).count();
            for (at, evicted) in rig.log.iter().enumerate() {
                if evicted.action == Action::Evict {
                    let load = rig.log[at..].iter().find(|step| step.action == Action::Load);
                    assert!(wait(evicted.buffer) >= wait(load.unwrap().buffer));
                    evictions += 1;
                }
            }
            let Ok(()) = rig.planner.unpin(used, blocks[0], &mut rig.log);
        }
    }
    assert!(evictions > 100, "look-ahead made room only {evictions} times");
}

#[test]
fn will_need_loads_and_protects_until_the_use() {
    for (mut rig, _) in full_rigs() {
        let buffer = rig.on_host(MIB);
        let Ok(()) = rig.planner.will_need(&[rig.reading(buffer)], &mut rig.log);
        scan(&mut rig, 20);
        assert_eq!(rig.launch(&[rig.reading(buffer)]), 0);
        assert!(rig.planner.advised.blocks.is_empty());
    }
}

#[test]
fn will_need_lapses_if_the_use_never_comes() {
    for (mut rig, [buffer, ..]) in full_rigs() {
        let Ok(()) = rig.planner.will_need(&[rig.reading(buffer)], &mut rig.log);
        scan(&mut rig, 1100);
        assert!(!rig.is_resident(buffer));
    }
}

#[test]
fn wont_need_makes_a_buffer_the_first_to_go() {
    for index in 0..4 {
        for (mut rig, buffers) in full_rigs() {
            rig.planner.wont_need(&[rig.reading(buffers[index])]);
            read_new(&mut rig);
            assert!(!rig.is_resident(buffers[index]));
        }
    }
}

#[test]
fn keep_yields_only_to_a_launch_that_needs_the_room() {
    for (mut rig, [buffer, ..]) in full_rigs() {
        let Ok(()) = rig.planner.keep(&[rig.reading(buffer)], &mut rig.log);
        rig.launch(&[rig.reading(buffer)]);
        scan(&mut rig, 1100);
        assert!(rig.is_resident(buffer));

        rig.on_device(4 * MIB);
        assert!(!rig.is_resident(buffer));
    }
}

#[test]
fn discarded_contents_are_neither_written_back_nor_loaded() {
    for policy in POLICIES {
        let mut rig = Rig::new(MIB, policy);
        let buffers = [rig.on_device(MIB), rig.on_host(MIB)];
        for buffer in buffers {
            assert_eq!(rig.planner.discard(rig.reading(buffer), &mut rig.log), Ok(true));
        }
        assert_eq!(rig.planner.device_bytes(), 0);
        rig.launch(&[rig.reading(buffers[1])]);
        assert_eq!((rig.loaded(), rig.written_back()), (0, 0));
    }
}

#[test]
fn a_choice_gives_way_to_a_launch_that_needs_its_views_in_one_block() {
    let mut rig = Rig::new(40 * MIB, Policy::Auto);
    let (buffers, small) = ([2, 35, 4].map(|it| rig.on_host(it * MIB)), rig.on_host(8 * MIB));
    for buffer in buffers.repeat(10) {
        rig.launch(&[rig.reading(buffer)]);
    }
    assert!(rig.planner.review.is_in_force());
    let view = |at: usize| Use { span: (32 * at..32 * at + 16).into(), ..rig.reading(small) };
    let views = Vec::from_iter((0..6 * MIB / 32).map(view));
    assert!(rig.launch(&views) <= 8 * MIB);
}
