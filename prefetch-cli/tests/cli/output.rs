//! What is printed, and where.

use std::io;

use crate::command::Prefetch;

#[test]
fn json_has_the_documented_fields_and_the_columns_in_order() {
    let (stdout, _) = Prefetch::simulated("run q1 --scale 0.01 --passes 2 --json").exits_with(0);
    let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((&report["device"], &report["modelled"]), (&"simulator".into(), &true.into()));
    for field in ["data_bytes", "budget_bytes", "peak_device_bytes", "peak_host_bytes"] {
        assert!(report[field].as_u64() > Some(0), "{field}");
    }
    let [_, pass] = &report["passes"].as_array().unwrap()[..] else { panic!("not two passes") };
    assert!(pass["seconds"].as_f64() > Some(0.0));
    for field in ["to_host_bytes", "to_disk_bytes", "from_disk_bytes", "faulted_bytes"] {
        assert_eq!(pass[field], 0, "{field}");
    }

    let columns = "l_returnflag l_linestatus sum_qty sum_base_price sum_disc_price sum_charge \
                   avg_qty avg_price avg_disc count_order";
    assert!(columns.split_whitespace().map(|name| stdout.find(name).unwrap()).is_sorted());
}

#[test]
fn the_tables_show_the_answer_and_call_the_time_modelled() {
    let command = || Prefetch::simulated("run q6 --scale 0.01");
    let (stdout, stderr) = command().exits_with(0);
    let report = command().json();
    for phrase in [report["result"][0]["revenue"].as_str().unwrap(), "modelled time", "pool peak"] {
        assert!(stdout.contains(phrase), "no {phrase:?} in: {stdout}");
    }
    assert_eq!(stderr, "");
}

#[test]
fn with_no_gpu_the_simulator_is_taken_and_announced() {
    let (stdout, stderr) = Prefetch::bare("run q6 --scale 0.001 --json").exits_with(0);
    assert!(stdout.starts_with(r#"{"device":"simulator""#), "{stdout}");
    assert!(stderr.contains("using the simulator"), "{stderr}");
}

#[test]
fn doctor_shows_the_device_and_the_settings_in_force() {
    let doctor = || Prefetch::simulated("doctor").env("PREFETCH_MEMORY", " Device ");
    let report = doctor().json();
    assert_eq!(report["device"]["simulated"], true);
    assert_eq!(report["device"]["total_bytes"], 16_u64 << 30);
    assert_eq!(report["settings"]["PREFETCH_MEMORY"], "device");
    assert_eq!(report["settings"]["PREFETCH_REMOTE_RETRIES"], "2");
    doctor().env("PREFETCH_CUFILE", "banana").assert_fails(1, &["PREFETCH_CUFILE", "banana"]);
    let (stdout, _) = doctor().exits_with(0);
    assert!(stdout.contains("16.0 GiB") && stdout.contains("CUDF_PREFETCH"), "{stdout}");
}

#[test]
fn closed_pipes_change_nothing_but_the_output() {
    for (words, status) in [("run q6 --scale 0.001", 0), ("doctor", 0), ("doctor --device gpu", 1)]
    {
        let (_, closed) = io::pipe().unwrap();
        let mut command = Prefetch::bare(words);
        command.0.stdout(closed.try_clone().unwrap()).stderr(closed);
        command.exits_with(status);
    }
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    assert!(Prefetch::bare("--help").exits_with(0).0.contains("  prefetch run q1 "));
    for shell in ["bash", "zsh", "fish"] {
        let (script, _) = Prefetch::bare(&format!("completions {shell}")).exits_with(0);
        assert!(script.contains("oversubscribe"));
    }
    let (bash, _) = Prefetch::bare("completions bash").exits_with(0);
    assert!(bash.contains("spill managed device") && bash.contains("auto lru planned"), "{bash}");
}

#[test]
fn a_flag_of_another_workload_gets_a_note() {
    let notes = |words| Prefetch::simulated(words).exits_with(0).1;
    assert!(notes("run q6 --scale 0.001 --tile 4").starts_with("note: --tile has no effect"));
    assert!(notes("run cholesky --size 8 --scale 5").starts_with("note: --scale has no effect"));
    assert_eq!(notes("run cholesky --size 8 --tile 4"), "");
}
