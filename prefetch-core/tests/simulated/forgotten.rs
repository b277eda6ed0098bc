//! The simulator names the column that a kernel faulted in, however the kernel was launched.

use cudarc::driver::{DevicePtr, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use prefetch_core::{Column, Memory, Switch};
use prefetch_sim::Grid;

use crate::roomy;

#[test]
#[should_panic = "bytes of `prices`"]
fn a_kernel_without_the_attribute_is_reported_with_the_name_of_its_column() {
    let rig = roomy(Memory::Managed, |builder| builder.switch(Switch::OFF));
    rig.simulator().register("peek", |_: Grid, (first,): (*const u8,)| {
        // SAFETY: the launch passes a column that is not empty.
        unsafe { first.read_volatile() };
    });
    let module = rig.manager.context().load_module(Ptx::from_src("")).unwrap();
    let peek = module.load_function("peek").unwrap();

    // Columns this small share a slab of the pool, and each keeps its own name.
    let small = || Column::from_slice(&rig.manager, &rig.stream, &[1u32]).unwrap();
    let (prices, _taxes) = (small().with_name("prices"), small().with_name("taxes"));
    let guard = prices.data_prefetch(&rig.stream).unwrap();
    let (address, _record) = guard.device_ptr(&rig.stream);
    let config = LaunchConfig::for_num_elems(1);
    rig.simulator().assert_prefetched(|| {
        // SAFETY: `peek` takes one pointer, and the guard holds what it points to.
        unsafe { rig.stream.launch_builder(&peek).arg(&address).launch(config) }.unwrap();
    });
}
