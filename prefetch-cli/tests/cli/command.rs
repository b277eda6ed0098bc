//! Runs the binary, clear of the settings of whoever runs the tests.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Prefetch(pub Command);

impl Prefetch {
    /// `words` are split at spaces, and no device is chosen.
    pub fn bare(words: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_prefetch"));
        command.args(words.split_whitespace()).env_clear();
        // A real GPU is neither found nor, were it found, given managed memory.
        command.env("CUDA_VISIBLE_DEVICES", "").env("PREFETCH_ALLOW_MANAGED", "0");
        Self(command)
    }

    pub fn simulated(words: &str) -> Self {
        Self::bare(&format!("{words} --device sim"))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn input(mut self, path: &Path) -> Self {
        self.0.arg("--input").arg(path);
        self
    }

    /// Requires this exit status and no panic, and returns standard output and standard error.
    #[track_caller]
    pub fn exits_with(mut self, status: i32) -> (String, String) {
        let output = self.0.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        assert_eq!(output.status.code(), Some(status), "{:?}: {stderr}", self.0);
        assert!(!stderr.contains("panicked") && !stderr.contains("a bug"), "{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn json(mut self) -> Value {
        self.0.arg("--json");
        serde_json::from_str(&self.exits_with(0).0).unwrap()
    }

    /// Also gives the most memory that the process had resident, as far as polling saw.
    pub fn json_and_peak_memory(mut self) -> (Value, u64) {
        let mut child = self.0.arg("--json").stdout(Stdio::piped()).spawn().unwrap();
        let (status, mut peak) = (format!("/proc/{}/status", child.id()), 0);
        while child.try_wait().unwrap().is_none() {
            let status = std::fs::read_to_string(&status).unwrap_or_default();
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
            peak =
                line.and_then(|kib| kib.trim_end_matches("kB").trim().parse().ok()).unwrap_or(peak);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        assert!(peak > 0);
        (serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap(), peak << 10)
    }

    #[track_caller]
    pub fn assert_fails(self, status: i32, phrases: &[&str]) {
        let (stdout, stderr) = self.exits_with(status);
        assert_eq!(stdout, "");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "no {phrase:?} in: {stderr}");
        }
    }
}

#[track_caller]
pub fn number(report: &Value, field: &str) -> u64 {
    report[field].as_u64().unwrap_or_else(|| panic!("no {field} in {report}"))
}

#[track_caller]
pub fn per_pass(report: &Value, field: &str) -> Vec<u64> {
    report["passes"].as_array().unwrap().iter().map(|pass| number(pass, field)).collect()
}
