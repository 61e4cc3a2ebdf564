//! Each format, clean and as people save it.

use std::io::Write;

use super::*;
use crate::test_data;

const SWF: &str = "; MaxProcs: 8
2 10 0 50 4 -1 -1 -1 40 2048 1 7 -1 3 -1 -1 -1 -1
1 5 0 20.4 2 -1 -1 2 -1 -1 1 9 -1 -1 -1 -1 -1 -1
3 11 0 0 2 -1 -1 2 60 -1 5 9 -1 -1 -1 -1 -1 -1
";

const SACCT: &str = "JobID|User|Submit|Start|End|Timelimit|NCPUS|JobName|AllocTRES
7_1|ann|2024-01-31T09:00:00|2024-01-31T09:01:00|2024-01-31T09:11:00|1-00:00:00|4|a|cpu=4,gres/gpu=2,mem=1.5G
7_1.batch||2024-01-31T09:01:00|2024-01-31T09:01:00|2024-01-31T09:11:00||4|batch|
8|bob|2024-01-31T09:00:05|2024-01-31T09:02:00|2024-01-31T09:03:00|UNLIMITED|2|b|
9|bob|2024-01-31T09:00:06|None|2024-01-31T09:03:00|10:00|2|b|
10|bob|2024-01-31T09:00:07|2024-01-31T09:02:00|Unknown|10:00|2|b|
";

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace, TraceError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    Trace::read(file.path())
}

/// (id, run, walltime, CPUs) of each job.
fn shapes(trace: &Trace) -> Vec<(String, Seconds, Seconds, u32)> {
    trace.jobs.iter().map(|job| (job.id.to_string(), job.run, job.walltime, job.cpus)).collect()
}

#[test]
fn swf_is_sorted_cut_to_estimates_and_accounted_for() {
    let trace = read(SWF).unwrap();
    assert_eq!(shapes(&trace), [("1".into(), 20, 86_400, 2), ("2".into(), 40, 40, 4)]);
    assert_eq!((trace.cpus(), trace.jobs[1].user, trace.jobs[1].app, trace.jobs[1].memory_mb), (8, 7, 3, 8));
    assert_eq!(trace.notes, Notes { skipped: [(Skip::NoRunTime, 1)].into(), missing_estimates: 1, cut_to_estimate: 1 });
}

#[test]
fn swf_reads_the_same_however_it_was_saved() {
    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzipped.write_all(SWF.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{SWF}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [" ", "\t", ",", ";", ", "].map(|by| format!("Jobs of May 2024\n\n{SWF}").replace(' ', by));
    let texts = texts.map(|text| text.replace('\n', "\r\n").into_bytes());
    for saved in texts.into_iter().chain([gzipped.finish().unwrap(), utf16, SWF.replace('\n', "\r").into_bytes()]) {
        assert_eq!(read(saved).unwrap(), read(SWF).unwrap());
    }
}

#[test]
fn written_swf_reads_back() {
    let (trace, mut text) = (read(SWF).unwrap(), Vec::new());
    write_swf(&mut text, 8, &trace.jobs).unwrap();
    assert_eq!(read(text).unwrap().jobs, trace.jobs);
}

#[test]
fn gwf_has_names_for_users_and_sites() {
    let rest = "-1\t".repeat(10);
    let line = |id, user, site| {
        format!("{id}\t5\t1\t30\t2\t-1\t-1\t2\t60\t-1\t1\t{user}\tG1\tX\tQ\t-1\t{site}\tfar\t{rest}-1\n")
    };
    let trace = read(["# GWF\n".into(), line(1, "U7", "delft"), line(2, "U3", "leiden")].concat()).unwrap();
    assert_eq!(trace.jobs.iter().map(|job| (job.user, job.site)).collect::<Vec<_>>(), [(1, 1), (2, 2)]);
    assert_eq!((trace.site_names[&2].as_str(), trace.cpus()), ("leiden", 4));
}

#[test]
fn sacct_counts_steps_and_unfinished_jobs() {
    let trace = read(SACCT).unwrap();
    assert_eq!(shapes(&trace), [("7_1".into(), 600, 86_400, 4), ("8".into(), 60, 172_800, 2)]);
    assert_eq!((trace.cpus(), trace.jobs[0].gpus, trace.jobs[0].memory_mb), (6, 2, 1536));
    assert_eq!(trace.notes.skipped, [(Skip::NeverStarted, 1), (Skip::Unfinished, 1), (Skip::PartOfJob, 1)].into());
}

#[test]
fn sacct_reads_the_same_however_it_was_saved() {
    let rewritten = |row: fn(Vec<&str>) -> String| {
        SACCT.lines().map(|line| row(line.split('|').collect()) + "\n").collect::<String>()
    };
    let reversed = rewritten(|cells| cells.into_iter().rev().collect::<Vec<_>>().join("|"));
    let spreadsheet = rewritten(|cells| format!("\"{}\"", cells.join("\",\""))).replace("31T09", "31 09");
    for saved in [reversed, spreadsheet, SACCT.replace("|a|", "|a|\"x|"), format!("January\n{SACCT}")] {
        assert_eq!(read(saved).unwrap(), read(SACCT).unwrap());
    }
}

#[test]
fn pbs_takes_its_width_from_either_dialect() {
    let line = |id, rest| format!("01/26/2016 00:00:37;E;{id}.pbs;user=u qtime=10 start=20 end=50 {rest}\n");
    let trace = read(
        [
            "01/26/2016 00:00:37;Q;1.pbs;queue=workq\n".into(),
            line("1", "Resource_List.ncpus=1 Resource_List.nodes=2:ppn=4+big Resource_List.walltime=24:00:00"),
            line("2[5]", "exec_host=a/0*3+b/0-3,6 Resource_List.walltime=00:01:00"),
        ]
        .concat(),
    );
    assert_eq!(shapes(&trace.unwrap()), [("1".into(), 30, 86_400, 9), ("2_5".into(), 30, 60, 8)]);
}

#[test]
fn a_fault_names_its_line_and_cause() {
    for (text, expected) in [
        (SWF.replace("20.4", "2o").replace('\n', "\r\n"), "line 3: the run time is \"2o\""),
        (SWF.replace("2 10 0", "2 x 0"), "line 2: the submit time is \"x\""),
        (SWF.replace("20.4", "1e300"), "line 3: the run time is \"1e300\""),
        (SWF[..SWF.len() - 9].into(), "line 4: expected 18 fields, found 15"),
        (SACCT.replace("2024-01-31T09:00:05", "01/02/2024 09:00:05"), "line 4: Submit is \"01/02/2024 09:00:05\""),
        (SACCT.replace("Submit", "Eligible"), "line 1: the header has no Submit column"),
        ("Dear diary\n".into(), "found no jobs"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn every_job_of_the_real_files_is_kept_or_counted() {
    let Some(folder) = test_data("traces") else { return };
    for (name, records) in [
        ("raw/DAS2-fs1-first40.swf.gz", 40),
        ("raw/KTH-SP2-1996-2.1-cln.swf.gz", 28_476),
        ("raw/LCG-2005.swf.gz", 188_041),
        ("raw/LLNL-Thunder-2007-1.swf.gz", 128_662),
        ("raw/MetaCentrum-wagap-2013.swf.gz", 17_900),
        ("raw/NASA-iPSC-1993-3.1-cln.swf.gz", 18_239),
        ("accounting/gridengine-accounting.gz", 1000),
        ("accounting/pbs-accounting.log.gz", 7),
        ("accounting/slurm-sacct.log.gz", 4285),
    ] {
        let trace = Trace::read(&folder.join(name)).unwrap();
        assert_eq!(trace.jobs.len() + trace.notes.skipped.values().sum::<usize>(), records, "{name}");
        assert!(trace.jobs.len() > records / 2, "{name}: {:?}", trace.notes);
    }
    for (name, cpus) in [("raw/MetaCentrum-2009.machines", 806), ("raw/MetaCentrum-wagap-2013.machines", 2176)] {
        let machines = machines::read(&folder.join(name)).unwrap();
        assert_eq!(machines.iter().map(|machine| machine.nodes * machine.cpus_per_node).sum::<u32>(), cpus);
    }
}
