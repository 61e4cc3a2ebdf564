//! Starts a job's command in a process group of its own, in the current folder.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::Environment;

/// Returns the process, and the pipes from those of its standard output and error that have no file.
pub fn spawn(
    command: &[String],
    environment: &Environment,
    [stdin, outputs @ ..]: [Option<File>; 3],
) -> io::Result<(Pid, [Option<PipeReader>; 2])> {
    let program = command.first().map_or("", String::as_str);
    // `posix_spawnp` would search the runner's PATH.
    let path = match program.contains('/') {
        true => program.into(),
        false => which::which_in(program, environment.get(OsStr::new("PATH")), ".")
            .map_err(|_| io::Error::other("program not found on the job's PATH"))?,
    };
    let arguments: Vec<_> = command.iter().map(|word| CString::new(word.as_str())).collect::<Result<_, _>>()?;
    let variables = environment.iter().map(|(name, value)| {
        CString::from_vec_with_nul([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat()).map_err(io::Error::other)
    });
    let variables: Vec<_> = variables.collect::<Result<_, _>>()?;

    let mut streams = PosixSpawnFileActions::init()?;
    let stdin = stdin.map_or_else(|| File::open("/dev/null"), Ok)?;
    streams.add_dup2(stdin.as_raw_fd(), 0)?;
    let [stdout, stderr] = outputs.map(|file| match file {
        Some(file) => Ok((None, OwnedFd::from(file))),
        None => io::pipe().map(|(ours, theirs)| (Some(ours), theirs.into())),
    });
    let (stdout, stderr) = (stdout?, stderr?);
    streams.add_dup2(stdout.1.as_raw_fd(), 1)?;
    streams.add_dup2(stderr.1.as_raw_fd(), 2)?;

    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETPGROUP | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    // Rust programs ignore it.
    attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
    Ok((posix_spawn(&path, &streams, &attributes, &arguments, &variables)?, [stdout.0, stderr.0]))
}
