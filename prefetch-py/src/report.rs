//! The report on a trace or an nsys capture.

use std::path::PathBuf;

use prefetch_profiles::Report;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Its JSON, its page, and what each of its findings costs.
#[pyfunction]
pub fn read_report(py: Python<'_>, path: PathBuf) -> PyResult<(String, String, Vec<String>)> {
    py.detach(|| {
        let report = Report::open(path).map_err(|it| PyValueError::new_err(it.to_string()))?;
        let json = serde_json::to_string(&report).expect("a report is plain data");
        let costs = report.findings.iter().map(|finding| report.cost_of(finding)).collect();
        Ok((json, report.to_html(), costs))
    })
}
