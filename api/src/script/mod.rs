//! Turns a batch script written for Slurm, PBS or Grid Engine into a job that runs on any site.

mod gridengine;
mod pbs;
mod slurm;
#[cfg(test)]
mod tests;
mod wants;

use std::fmt;

use self::wants::Wants;
use crate::spec::JobSpec;

/// A script's job, and what was left out of it.
#[derive(Debug)]
pub struct Imported {
    pub spec: JobSpec,
    pub ignored: Vec<Ignored>,
}

/// A directive that the job does not honour.
#[derive(Debug, PartialEq, Eq)]
pub struct Ignored {
    pub line: usize,
    pub directive: String,
    pub reason: Unhonoured,
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: ignored {}: {}", self.line, self.directive, self.reason)
    }
}

/// Why a directive is not honoured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Unhonoured {
    #[strum(to_string = "each site chooses the queue and account for a VO's jobs")]
    Placement,
    #[strum(to_string = "a job's output is kept for `gridmoot logs`")]
    Logs,
    #[strum(to_string = "a job starts in a folder of its own, which holds its inputs")]
    Folder,
    #[strum(to_string = "a job's environment is clean; set variables with --env")]
    Environment,
    #[strum(to_string = "the number of GPUs is kept, but not their model")]
    GpuModel,
    #[strum(to_string = "it comes after the first command, where its batch system would not read it")]
    Late,
    #[strum(to_string = "the script's first directive is for another batch system")]
    OtherSystem,
    #[strum(to_string = "Gridmoot has nothing like it")]
    Unknown,
}

/// A directive cannot be read, or asks for something that it would be wrong to run without.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {directive}: {cause}")]
pub struct ScriptError {
    pub line: usize,
    pub directive: String,
    pub cause: String,
}

/// What a directive's reader makes of one setting: nothing to say, a reason to ignore it, or an error's cause.
type Verdict = Result<Option<Unhonoured>, String>;

/// One option of a directive. Each entry of a resource list such as `-l a=1,b=2` is one of its own.
struct Setting {
    option: String,
    value: String,
}

/// How one batch system writes its directives.
struct Dialect {
    prefix: &'static str,
    /// `-c4` means `-c 4`.
    joins_values: bool,
    /// Directives count even after the first command.
    reads_whole_script: bool,
    apply: fn(&mut Wants, &Setting) -> Verdict,
}

static DIALECTS: [Dialect; 3] = [slurm::DIALECT, pbs::DIALECT, gridengine::DIALECT];

impl Dialect {
    fn options<'a>(&self, line: &'a str) -> Option<&'a str> {
        line.strip_prefix(self.prefix).filter(|rest| rest.trim_start().starts_with('-'))
    }

    fn settings(&self, options: &str) -> Option<Vec<Setting>> {
        let mut settings: Vec<Setting> = Vec::new();
        for word in shlex::split(options)? {
            if let Some(last) = settings.last_mut().filter(|_| !word.starts_with('-')) {
                last.value.extend((!last.value.is_empty() && !word.trim().is_empty()).then_some(' '));
                last.value.push_str(word.trim());
                continue;
            }
            let (option, value) = match word.split_at_checked(2) {
                Some(("--", _)) => word.split_once('=').unwrap_or((&word, "")),
                Some(joined) if self.joins_values => joined,
                _ => (&*word, ""),
            };
            settings.push(Setting { option: option.into(), value: value.into() });
        }
        let entries = |Setting { option, value }| match &*option {
            "-l" => value.split([',', ' ']).map(|entry| Setting { option: "-l".into(), value: entry.into() }).collect(),
            _ => vec![Setting { option, value }],
        };
        Some(settings.into_iter().flat_map(entries).collect())
    }
}

/// The job that runs the script `text`, saved as `name`, with `arguments`.
pub fn import(name: &str, text: &str, arguments: &[String]) -> Result<Imported, ScriptError> {
    let mut wants = Wants::default();
    let mut ignored = Vec::new();
    let (mut first_prefix, mut after_command) = (None, false);
    for (line, content) in (1..).zip(text.lines()) {
        after_command |= !content.trim().is_empty() && !content.trim_start().starts_with('#');
        let Some((dialect, options)) = DIALECTS.iter().find_map(|dialect| Some((dialect, dialect.options(content)?)))
        else {
            continue;
        };
        let unread = if after_command && !dialect.reads_whole_script {
            Some(Unhonoured::Late)
        } else {
            (*first_prefix.get_or_insert(dialect.prefix) != dialect.prefix).then_some(Unhonoured::OtherSystem)
        };
        if let Some(reason) = unread {
            ignored.push(Ignored { line, directive: content.trim().into(), reason });
            continue;
        }
        let unclosed = || ScriptError { line, directive: content.trim().into(), cause: "a quote is not closed".into() };
        for setting in dialect.settings(options).ok_or_else(unclosed)? {
            let directive = format!("{} {} {}", dialect.prefix, setting.option, setting.value).trim().to_owned();
            match (dialect.apply)(&mut wants, &setting) {
                Ok(None) => {}
                Ok(Some(reason)) => ignored.push(Ignored { line, directive, reason }),
                Err(cause) => return Err(ScriptError { line, directive, cause }),
            }
        }
    }
    Ok(Imported { spec: wants.into_spec(name, text, arguments), ignored })
}
