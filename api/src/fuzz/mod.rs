//! This crate's parsers on damaged input.

mod mutation;

use self::mutation::mutants;
use crate::array::Indices;
use crate::cluster::profile::{Profile, monitored_messages};
use crate::limits::ARRAY_ELEMENTS;
use crate::script::import;
use crate::workflow::WorkflowSpec;

#[test]
fn a_damaged_script_gives_a_job_or_names_a_line() {
    let scripts = [
        "#!/bin/bash -l\n#SBATCH -J a -t 1-02:30:00 -N 2-4 -n 8 --ntasks-per-node=4 -c 2 --mem-per-cpu=2G\nrun\n",
        "#SBATCH --gres=gpu:a100:2,x:1 --gpus-per-task=1 --tmp 10 -a 1-9:2,12%3 -C a&b --export=A=1,B --mem 1.5T -t 9",
        "#PBS -N a -l select=2:ncpus=8:mem=16gb:ngpus=1,walltime=26:00:00\n#PBS -J 1-5 -v A='b c' -l pmem=2mb,procs=3",
        "#$ -S /bin/sh -pe smp 8-16 -t 1-10:3 -tc 2\nrun\n#$ -l h_rt=26::,h_vmem=2G,gpu=1\n",
    ];
    for script in mutants(&scripts, 2_000) {
        match import("job.sh", &script.text, &[]) {
            Ok(imported) => _ = imported.spec.validate(),
            Err(error) => assert!((1..=script.text.lines().count()).contains(&error.line)),
        }
    }
}

#[test]
fn a_directive_of_a_million_words_is_read() {
    let imported = import("job.sh", &format!("#SBATCH -J{}", " a".repeat(1_000_000)), &[]).unwrap();
    assert_eq!(imported.spec.name.unwrap().len(), 1_999_999);
}

#[test]
fn damaged_indices_are_refused_or_read_back() {
    for list in mutants(&["3,7-9,10-100:10", "1-9:2,2-8:2", "5"], 1_000) {
        let Ok(indices) = list.text.parse::<Indices>() else { continue };
        assert!((1..=ARRAY_ELEMENTS).contains(&indices.total()));
        assert_eq!(indices.clone().count(), indices.total() as usize);
        assert_eq!(indices.to_string().parse::<Indices>().unwrap().total(), indices.total());
    }
}

#[test]
fn damaged_monitoring_output_gives_a_profile_of_known_ranks_or_none() {
    for output in
        mutants(&["# POINT TO POINT\nE\t0\t1\t800 bytes\t100 msgs sent\t0,100\nI\t1\t2\t0 bytes\t2 msgs sent\n"], 1_000)
    {
        let messages = monitored_messages(&output.text);
        let profile = serde_json::json!({"processes": [{}, {}, {}], "messages": messages});
        let profile: Profile = serde_json::from_value(profile).unwrap();
        assert_eq!(profile.validate().is_ok(), profile.messages.iter().all(|flow| flow.from < 3 && flow.to < 3));
    }
}

#[test]
fn a_workflow_of_too_many_elements_is_refused() {
    let array = serde_json::json!({"command": ["x"], "array": {"count": ARRAY_ELEMENTS}});
    let task = |name: u32| (name.to_string(), serde_json::from_value(array.clone()).unwrap());
    let workflow = |arrays| WorkflowSpec { tasks: (0..arrays).map(task).collect(), ..WorkflowSpec::default() };
    workflow(20).validate().unwrap();
    assert_eq!(workflow(21).validate().unwrap_err().field, "tasks.20.array");
}

#[test]
fn a_damaged_workflow_gives_a_graph_or_names_a_field() {
    let workflow = r#"{"tasks": {"a": {"command": ["x"], "array": {"indices": "1-3", "max_running": 2},
        "resources": {"cpus": 2, "nodes": 3, "walltime_s": 9}, "outputs": [{"path": "o/*.txt", "path_prefix": "o"}]},
        "b": {"steps": [{"command": ["y"], "image": "a:1", "stdout": "/l"}], "after": ["a"], "params": {"n": 1},
        "inputs": [{"path": "i", "task": "a", "output": "o/1.txt"}, {"path": "u", "url": "s3://b/k"}]}}}"#;
    let read = |text: &str| crate::json::parse::<WorkflowSpec>(text.as_bytes())?.validate();
    read(workflow).unwrap();
    for workflow in mutants(&[workflow], 1_000) {
        assert!(read(&workflow.text).err().is_none_or(|error| !error.cause.is_empty()));
    }
}
