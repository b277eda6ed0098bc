//! Sites whose kernels another library launches.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use prefetch_core::buffer::{ByteBuffer, Intent, Site};
use prefetch_core::{ManagerBuilder, Memory, Result};

use crate::rig::{BYTES, Rig, assert_fails, run, run_with};

fn buffer(rig: &Rig) -> Result<Arc<ByteBuffer>> {
    Ok(Arc::new(rig.column(0)?.into()))
}

#[test]
fn a_write_of_unknown_intent_is_seen_on_another_stream() {
    run(&[Memory::Spill], 2 * BYTES, |rig| {
        let (uses, site) = ([(buffer(rig)?, 4..8, Intent::Unknown)], Site::named("step"));
        let other = rig.manager.context().new_stream()?;
        // SAFETY: nothing is overwritten.
        let hold = |stream| unsafe { site.hold(&uses, stream) };
        let guards = hold(&rig.stream)?;
        let address = cudarc::driver::DevicePtr::device_ptr(&guards[0], &rig.stream).0;
        rig.dawdle(&rig.stream)?;
        // SAFETY: the guard holds these bytes on this stream.
        unsafe { cudarc::driver::result::memset_d8_async(address, 7, 4, rig.stream.cu_stream()) }?;
        drop(guards);

        assert_eq!(other.clone_dtoh(&hold(&other)?[0])?, [7; 4]);
        rig.spill_all()?;
        let mut bytes = [0; 8];
        uses[0].0.slice(..8).copy_to_slice(&mut bytes, &other)?;
        assert_eq!(bytes, [0, 0, 0, 0, 7, 7, 7, 7]);
        Ok(())
    });
}

#[test]
fn an_interrupt_ends_a_wait_for_room_with_the_name_of_the_site() {
    let settings =
        |builder: ManagerBuilder| builder.budget(BYTES).patience(Duration::MAX).interrupt(|| true);
    run_with(&[Memory::Spill], settings, |rig| {
        let (held, wanted) = (buffer(rig)?, buffer(rig)?);
        let ((holding, holds), (done, is_done)) = (channel(), channel::<()>());
        thread::scope(|scope| {
            scope.spawn(move || {
                let _guard = held.data_prefetch(&rig.stream);
                holding.send(()).unwrap();
                is_done.recv()
            });
            holds.recv().unwrap();
            let site = Site::named(&format!("step {}", 1));
            // SAFETY: nothing is overwritten.
            let outcome = unsafe { site.hold(&[(wanted, 0..BYTES, Intent::Read)], &rig.stream) };
            assert_fails(outcome, &["`step 1`", "pinned"]);
            drop(done);
        });
        Ok(())
    });
}
