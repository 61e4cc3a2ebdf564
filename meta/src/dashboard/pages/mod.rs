//! One file for each page, or for a list and its entries.

mod job;
mod jobs;
mod log;
mod overview;
mod policies;
mod predictions;
mod reference;
mod sites;
mod usage;
mod workflows;

use actix_web::web::ServiceConfig;

/// The entries on one page of a list.
const PAGE: u32 = 50;

pub fn mount(config: &mut ServiceConfig) {
    config
        .service((overview::show, sites::list, sites::show, usage::show, predictions::show, reference::show))
        .service((jobs::list, job::show, job::cancel, log::show, policies::show, policies::compare))
        .service((workflows::list, workflows::show, workflows::cancel));
}
