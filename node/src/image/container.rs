//! The command lines of Apptainer, Podman and Docker.

use std::ffi::OsString;
use std::io;

use gridmoot_api::spec::capability::Engine;
use nix::unistd::{getegid, geteuid};

use super::mounts::Mount;
use super::{ImageStep, Launch};
use crate::runner::Environment;

impl ImageStep<'_> {
    /// All three engines read `--mount` as a row of CSV, in which a comma would start another option.
    fn mount_arguments(&self) -> io::Result<Vec<String>> {
        let own = self.job_mounts()?;
        let root_files = self.root_file_mounts(&own)?;
        let argument = |Mount { source, target, writable }| {
            let (source, target) = (source.display().to_string(), target.display().to_string());
            if [&source, &target].iter().any(|path| path.contains([',', '"'])) {
                return Err(io::Error::other(format!("{target} cannot be mounted: it holds a comma or a quote")));
            }
            Ok(format!("--mount=type=bind,src={source},dst={target}{}", if writable { "" } else { ",ro" }))
        };
        self.site_mounts().chain(own).chain(root_files).map(argument).collect()
    }

    pub(super) fn in_apptainer(&self, mut environment: Environment) -> io::Result<Launch> {
        let mut command = ["exec", "--cleanenv", "--no-eval", "--writable-tmpfs", "--no-mount=home,cwd,tmp"]
            .map(String::from)
            .to_vec();
        command.extend((self.spec.resources.gpus > 0).then(|| "--nv".into()));
        command.extend(self.mount_arguments()?);
        command.extend([format!("--pwd={}", self.workdir()), format!("docker://{}", self.image)]);
        command.extend(self.step.command.iter().cloned());
        // Apptainer sets `HOME` itself.
        for (name, value) in self.variables(&environment).into_iter().filter(|(name, _)| name != "HOME") {
            environment.insert(OsString::from_iter(["APPTAINERENV_".into(), name]), value);
        }
        Ok(Launch { command, environment, clean_up: None })
    }

    pub(super) fn in_container(&self, environment: Environment) -> io::Result<Launch> {
        let (resources, is_docker) = (self.spec.resources, self.images.engine == Engine::Docker);
        let mut command =
            ["run", "--rm", "--interactive", "--entrypoint=", "--cap-drop=all"].map(String::from).to_vec();
        command.extend(["--security-opt=no-new-privileges".into(), format!("--name={}", self.name)]);
        // Rootless Podman maps the image's root to the job's account. Docker's daemon is outside the job, and so
        // outside the runner's watch on memory.
        command.extend(is_docker.then(|| format!("--user={}:{}", geteuid(), getegid())));
        command.extend((is_docker && resources.memory_mb > 0).then(|| format!("--memory={}m", resources.memory_mb)));
        if resources.gpus > 0 {
            let given = environment.get(&OsString::from("CUDA_VISIBLE_DEVICES")).and_then(|list| list.to_str());
            command.extend(given.unwrap_or("all").split(',').map(|gpu| format!("--device=nvidia.com/gpu={gpu}")));
        }
        command.extend(self.mount_arguments()?);
        let has_home_files = self
            .spec
            .inputs
            .iter()
            .map(|input| &input.path)
            .chain(self.spec.outputs.iter().map(|output| &output.path))
            .any(|path| !path.starts_with('/'));
        command
            .extend((self.step.workdir.is_some() || has_home_files).then(|| format!("--workdir={}", self.workdir())));
        // A value is passed by its name where it can be: other accounts can read a command line. The GPUs that a
        // container is given are numbered afresh.
        for (name, value) in self.variables(&environment).iter().filter(|(name, _)| *name != "CUDA_VISIBLE_DEVICES") {
            command.push(match environment.get(name) == Some(value) {
                true => format!("--env={}", name.display()),
                false => format!("--env={}={}", name.display(), value.display()),
            });
        }
        command.push(self.image.into());
        command.extend(self.step.command.iter().cloned());
        Ok(Launch { command, environment, clean_up: Some(["rm", "--force", &self.name].map(String::from).to_vec()) })
    }
}

#[cfg(test)]
mod tests {
    use gridmoot_api::spec::JobSpec;
    use serde_json::json;

    use super::*;
    use crate::image::Images;
    use crate::staging::Layout;

    fn launch(engine: Engine, volume: &str) -> io::Result<Launch> {
        let spec = json!({
            "image": "quay.io/a/b:1", "command": ["tool", "--x"], "env": {"KEY": "secret"}, "volumes": [volume],
            "outputs": [{"path": "/data/out/*.txt"}, {"path": "/top.txt"}],
        });
        let spec: JobSpec = serde_json::from_value(spec).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let layout = Layout::new(folder.path(), &spec).unwrap();
        let images = Images { engine, names: vec![], mounts: vec![], read_only: vec!["/cvmfs".into()] };
        let (step, name) = (&spec.all_steps()[0], "gm-1".into());
        let in_image = ImageStep {
            images: &images,
            spec: &spec,
            step,
            image: "quay.io/a/b:1",
            layout: &layout,
            name,
            progress: "/p".into(),
        };
        let environment = [("KEY".into(), "secret".into()), ("SLURM_JOB_ID".into(), "7".into())].into();
        if engine == Engine::Apptainer {
            in_image.in_apptainer(environment)
        } else {
            in_image.in_container(environment)
        }
    }

    #[test]
    fn every_engine_gets_the_outermost_mounts_and_no_secret_on_its_command_line() {
        for engine in [Engine::Apptainer, Engine::Podman, Engine::Docker] {
            let Launch { command, .. } = launch(engine, "/data").unwrap();
            let targets: Vec<_> = command.iter().filter_map(|argument| Some(argument.split_once(",dst=")?.1)).collect();
            assert_eq!(
                targets,
                ["/cvmfs,ro", "/run/gridmoot-progress", "/data", "/job", "/tmp", "/top.txt"],
                "{engine}"
            );
            let line = command.join(" ");
            assert!(
                line.ends_with("quay.io/a/b:1 tool --x") && !line.contains("secret") && !line.contains("SLURM"),
                "{line}"
            );
        }
    }

    #[test]
    fn a_path_cannot_add_a_mount_option() {
        assert!(launch(Engine::Docker, "/v,src=/etc").is_err());
    }
}
