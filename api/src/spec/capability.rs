//! What a job needs of a site beyond its nodes, and what a site publishes that it has: storage, images and locations.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::files::{below, tidy};
use super::{JobSpec, is_default};
use crate::name::VoName;

/// Stands for every image in a site's list.
pub const ANY_IMAGE: &str = "*";

/// One thing that a job cannot run without. The text form completes "the site lets the VO".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Need {
    #[strum(to_string = "run the image {0}")]
    Image(String),
    #[strum(to_string = "read {0}")]
    Read(Url),
    #[strum(to_string = "write {0}")]
    Write(Url),
    #[strum(to_string = "use this federation's stored files")]
    Storage,
}

impl Need {
    /// The part of a job that it comes from.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Image(_) => "image",
            Self::Read(_) | Self::Storage => "inputs",
            Self::Write(_) => "outputs",
        }
    }
}

/// What a site can do for jobs. A peer federation shows none, so jobs that need any stay in their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Capabilities {
    /// It moves files from and to the meta-broker's storage.
    pub storage: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// The images that it runs. A name without a tag allows every tag, and `*` every image.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub locations: Vec<Location>,
}

/// What runs images at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Engine {
    /// The node's own programs stand in for the image's, in a private file system made by bubblewrap.
    Host,
    Apptainer,
    Podman,
    Docker,
}

/// A `file` or `s3` folder that a site's operator has opened to jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Location {
    pub url: Url,
    pub writable: bool,
    pub vos: Vec<VoName>,
}

impl Location {
    /// Whether it lets `vo` read `url`, or with `to_write` write it.
    pub fn allows(&self, vo: &VoName, url: &Url, to_write: bool) -> bool {
        (self.writable || !to_write)
            && self.vos.contains(vo)
            && (self.url.scheme(), self.url.host_str()) == (url.scheme(), url.host_str())
            && below(&tidy(self.url.path()), &tidy(url.path())).is_some()
    }
}

impl Capabilities {
    /// The first of `needs` that a job of `vo` would go without.
    pub fn lacks<'a>(&self, vo: &VoName, needs: &'a [Need]) -> Option<&'a Need> {
        let opens = |url, to_write| self.locations.iter().any(|location| location.allows(vo, url, to_write));
        needs.iter().find(|need| match need {
            Need::Storage => !self.storage,
            Need::Image(image) => !self.images.iter().any(|listed| lists(listed, image)),
            Need::Read(url) => !opens(url, false),
            Need::Write(url) => !opens(url, true),
        })
    }
}

fn lists(listed: &str, image: &str) -> bool {
    let version = short_name(image).strip_prefix(short_name(listed));
    let is_version = |rest: &str| rest.is_empty() || (rest.starts_with([':', '@']) && !rest.contains('/'));
    listed == ANY_IMAGE || version.is_some_and(is_version)
}

/// `docker.io/library/ubuntu` is `ubuntu`.
fn short_name(image: &str) -> &str {
    image.trim_start_matches("docker.io/").trim_start_matches("library/")
}

impl JobSpec {
    /// Whether any input comes from the meta-broker's storage.
    pub fn has_stored_inputs(&self) -> bool {
        self.inputs.iter().any(|input| input.blob.is_some() || input.output.is_some())
    }

    /// Whether its site tells the meta-broker of its outputs and steps.
    pub fn has_results(&self) -> bool {
        !self.outputs.is_empty() || !self.is_plain()
    }

    /// Empty for most jobs. Inline files and `http` URLs need nothing.
    pub fn needs(&self) -> Vec<Need> {
        let listed = |url: &Option<Url>| url.clone().filter(|url| matches!(url.scheme(), "file" | "s3"));
        let mut needs: Vec<Need> = self.images().cloned().map(Need::Image).collect();
        needs.extend(self.inputs.iter().filter_map(|input| listed(&input.url)).map(Need::Read));
        needs.extend(self.outputs.iter().filter_map(|output| listed(&output.url)).map(Need::Write));
        needs.extend((self.has_stored_inputs() || self.has_results()).then_some(Need::Storage));
        needs.sort();
        needs.dedup();
        needs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_name_allows_its_tags_and_no_other_image() {
        for image in ["ubuntu", "ubuntu:24.04", "docker.io/library/ubuntu@sha256:ab"] {
            assert!(lists("ubuntu", image), "{image}");
        }
        for image in ["ubuntu-gpu", "other/ubuntu", "ubuntu:5000/tool"] {
            assert!(!lists("ubuntu", image), "{image}");
        }
        assert!(!lists("ubuntu:24.04", "ubuntu:22.04"));
    }

    #[test]
    fn a_location_opens_only_what_is_below_it() {
        let (atlas, cms): (VoName, VoName) = ("atlas".parse().unwrap(), "cms".parse().unwrap());
        let location = Location { url: "s3://data/open/".parse().unwrap(), writable: false, vos: vec![atlas.clone()] };
        let allows = |vo, url: &str, to_write| location.allows(vo, &url.parse().unwrap(), to_write);
        assert!(allows(&atlas, "s3://data/open", false) && allows(&atlas, "s3://data/open/a/b", false));
        assert!(!allows(&cms, "s3://data/open/a", false) && !allows(&atlas, "s3://data/open/a", true));
        for url in ["s3://data/opened", "s3://data/open/../a", "s3://data/open/%2e%2e/a", "s3://data2/open/a"] {
            assert!(!allows(&atlas, url, false), "{url}");
        }
    }
}
