//! Statuses and their text.
//!
//! cudarc prints `cuGetErrorString` with every error. So the text for a status is the reason for this
//! thread's latest failure with it, and a plain `unwrap` shows the rule that was broken.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char};

use cudarc::driver::sys::CUresult;
use parking_lot::Mutex;

use super::{Out, put};
use crate::error::{Outcome, Refusal};

thread_local! {
    static REASONS: RefCell<BTreeMap<CUresult, String>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn conclude(outcome: Outcome) -> CUresult {
    let Err(Refusal { status, reason }) = outcome else {
        return CUresult::CUDA_SUCCESS;
    };
    // A thread that is ending may have lost its reasons already.
    let _ = REASONS.try_with(|reasons| reasons.borrow_mut().insert(status, reason));
    status
}

/// The answer to a query.
pub(super) fn ready(reached: bool) -> Outcome {
    reached
        .then_some(())
        .ok_or_else(|| Refusal::new(CUresult::CUDA_ERROR_NOT_READY, "the work has not run yet"))
}

pub(super) extern "C" fn cuGetErrorName(status: CUresult, name: Out<*const c_char>) -> CUresult {
    conclude(put(name, intern(&format!("{status:?}"))))
}

pub(super) extern "C" fn cuGetErrorString(status: CUresult, text: Out<*const c_char>) -> CUresult {
    let reason = REASONS.try_with(|reasons| reasons.borrow().get(&status).cloned());
    let from_name =
        || format!("{status:?}").replace("CUDA_ERROR_", "").replace('_', " ").to_lowercase();
    conclude(put(text, intern(&reason.ok().flatten().unwrap_or_else(from_name))))
}

/// Callers keep these strings for as long as they like.
fn intern(text: &str) -> *const c_char {
    static TEXTS: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
    let text = CString::new(text.replace('\0', " ")).unwrap_or_default();
    let mut texts = TEXTS.lock();
    let kept = texts.get(&*text).copied().unwrap_or_else(|| Box::leak(text.into_boxed_c_str()));
    texts.insert(kept);
    kept.as_ptr()
}
