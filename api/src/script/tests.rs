use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::spec::Resources;

fn read(text: &str) -> Imported {
    import("job.sh", text, &[]).unwrap()
}

#[test]
fn three_spellings_of_one_job_agree() {
    let expected = Resources { cpus: 8, walltime_s: 93_600, memory_mb: 16_384, gpus: 1, ..Resources::default() };
    let scripts = [
        "#!/bin/bash\n#SBATCH -J align --time=1-02 # a day\n\n#SBATCH -n2 -c 4\n#SBATCH --mem-per-cpu=2G --gres=gpu\nrun",
        "#!/bin/bash\r\n#SBATCH --job-name \"align\" -t 1560\r\n#SBATCH --cpus-per-task=8 --mem 16384 -G1\r\nrun\r\n",
        "#!/bin/bash\n#PBS -N align\n#PBS -l select=1:ncpus=8:mem=16gb:ngpus=1,walltime=26:00:00\nrun",
        "#!/bin/bash\n#PBS -N align -lnodes=1:ppn=8:gpus=1\n#PBS -l pmem=2048mb -l walltime=93600\nrun",
        "#$ -S /bin/bash\n#$ -N align -cwd\nrun\n#$ -pe smp 8-16\n#$ -l h_rt=26::,h_vmem=2G,gpu=1",
    ];
    for script in scripts {
        let Imported { spec, ignored } = read(script);
        assert_eq!(
            (spec.resources, spec.name.as_deref(), &ignored[..]),
            (expected, Some("align"), &[][..]),
            "{script}"
        );
        assert_eq!(spec.command, ["/bin/bash", "./job.sh"]);
        spec.validate().unwrap();
    }
}

#[test]
fn a_total_is_shared_among_the_nodes() {
    let resources = read("#SBATCH --ntasks=10 --ntasks-per-node=4 --gpus=6").spec.resources;
    assert_eq!((resources.nodes, resources.cpus, resources.gpus), (3, 4, 2));
    assert_eq!(read("#PBS -l nodes=4:ppn=2,mem=8gb").spec.resources.memory_mb, 2048);
}

#[test]
fn a_script_that_reads_its_job_s_id_finds_one_on_any_site() {
    let command = read("#!/bin/sh\nrm -r /scratch/${SLURM_JOB_ID} /scratch/$PBS_JOBID").spec.command;
    assert_eq!(command[4..], ["/bin/sh", "./job.sh"]);
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(&command[1..4]).args(["/bin/sh", "-c", "echo $SLURM_JOB_ID,$PBS_JOBID,$JOB_ID"]);
    let output = shell.env_clear().env("GRIDMOOT_JOB_ID", "ours").env("PBS_JOBID", "7.site").output().unwrap();
    assert_eq!(output.stdout, b"ours,7.site,\n");
}

#[test]
fn whatever_is_not_honoured_is_named_with_its_line() {
    let script = "#SBATCH -p long -c 2\n#SBATCH --gres=gpu:a100:2\n#PBS -q x\n##SBATCH -c 3\n#$HOME\nls\n#SBATCH -c 9";
    let Imported { spec, ignored } = read(script);
    let reasons: Vec<_> = ignored.iter().map(|ignored| (ignored.line, ignored.reason)).collect();
    use Unhonoured::*;
    assert_eq!(reasons, [(1, Placement), (2, GpuModel), (3, OtherSystem), (7, Late)]);
    assert_eq!((&*ignored[0].directive, spec.resources.cpus, spec.resources.gpus), ("#SBATCH -p long", 2, 2));
}

#[test]
fn a_directive_that_cannot_be_read_stops_the_job() {
    for wrong in ["#SBATCH -t soon", "#SBATCH -J 'x", "#SBATCH -a 5-1", "#PBS -l select=1:ncpus=2+1:ncpus=4"] {
        assert_eq!(import("job.sh", &format!("#!/bin/sh\n{wrong}"), &[]).unwrap_err().line, 2, "{wrong}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn any_directive_gives_a_job_or_names_its_line(
        line in "#(SBATCH|PBS|\\$)( -(-?[a-z]{1,4}|[A-Z]|l select=|l h_rt=|-gres=gpu)[ =]?[-0-9:,%=+é'G]{0,14}){1,3}"
    ) {
        match import("job.sh", &line, &[]) {
            Ok(imported) => prop_assert_eq!(imported.spec.command.last().unwrap(), "./job.sh"),
            Err(error) => prop_assert_eq!(error.line, 1),
        }
    }
}
