//! Arrays: one job that stands for many, which differ only in their index.

mod indices;

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

pub use self::indices::{BadIndices, Indices};
use crate::id::JobId;
use crate::limits::ARRAY_ELEMENTS;
use crate::problem::FieldError;
use crate::spec::JobSpec;
use crate::spec::files::Selector;
use crate::spec::validate::within;
use crate::tally::Tally;

/// An element's index, in its environment.
pub const INDEX_VARIABLE: &str = "GRIDMOOT_ARRAY_INDEX";
/// The id of an element's array, in its environment.
pub const ID_VARIABLE: &str = "GRIDMOOT_ARRAY_ID";

/// Stands for an element's index in the sources of its inputs and the URLs of its outputs.
const PLACEHOLDER: &str = "{index}";
/// The same, as the path of a URL spells it.
const ESCAPED_PLACEHOLDER: &str = "%7Bindex%7D";

/// The low bits of an array's id are zero, and its elements take the ids that follow it.
const ELEMENT_BITS: u128 = (1 << 20) - 1;
const _: () = assert!((ARRAY_ELEMENTS as u128) < ELEMENT_BITS);

/// Which elements an array has. Give `count` or `indices`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArraySpec {
    /// This many, with indices from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// Indices and ranges, which may have a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "3,7-9,10-100:10")]
    pub indices: Option<String>,
    /// At most this many are queued or running at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
}

impl ArraySpec {
    /// The elements' indices, or the field that is wrong.
    pub fn indices(&self) -> Result<Indices, FieldError> {
        self.max_running.iter().try_for_each(|&cap| within("max_running", cap, 1..=ARRAY_ELEMENTS))?;
        match (self.count, &self.indices) {
            (Some(count), None) => {
                within("count", count, 1..=ARRAY_ELEMENTS)?;
                Ok(Indices::up_to(count - 1))
            }
            (None, Some(text)) => text.parse().map_err(|error| FieldError::new("indices", error)),
            _ => Err(FieldError::new("count", "give either count or indices")),
        }
    }
}

impl JobSpec {
    /// The description of one element of this array.
    pub fn element(&self, array: JobId, index: u32) -> Self {
        let mut element = Self { array: None, ..self.clone() };
        element.env.insert(INDEX_VARIABLE.into(), index.to_string());
        element.env.insert(ID_VARIABLE.into(), array.to_string());
        let fill = |text: &str| fill_in(text, index);
        element.inputs.iter_mut().flat_map(|input| &mut input.output).for_each(|output| *output = fill(output));
        let sources = element.inputs.iter_mut().flat_map(|input| &mut input.url);
        for url in sources.chain(element.outputs.iter_mut().flat_map(|output| &mut output.url)) {
            *url = Url::parse(&fill(url.as_str())).unwrap_or_else(|_| url.clone());
        }
        element
    }

    /// If it is a valid array, its elements before any is released.
    pub fn elements(&self) -> Option<Tally> {
        Some(Tally { waiting: self.array.as_ref()?.indices().ok()?.total(), ..Tally::default() })
    }

    /// An input's `output`, as the first element reads it if this is an array.
    pub fn for_first_element(&self, output: &str) -> String {
        let first = self.array.as_ref().and_then(|array| array.indices().ok()?.next());
        first.map_or_else(|| output.into(), |index| fill_in(output, index))
    }

    pub(crate) fn validate_array(&self) -> Result<(), FieldError> {
        let Some(array) = &self.array else { return Ok(()) };
        let several = array.indices().map_err(|error| error.under("array"))?.total() > 1;
        let is_shared = |url: &Url| fill_in(url.as_str(), 0) == url.as_str();
        let is_wildcard = |path| Selector::new(path).is_ok_and(|path| path.is_wildcard());
        let clash = self.outputs.iter().position(|to| to.url.as_ref().is_some_and(is_shared) && !is_wildcard(&to.path));
        match clash.filter(|_| several) {
            Some(output) => Err(FieldError::new(
                format!("outputs[{output}].url"),
                format!("each element would overwrite the others' output; put {PLACEHOLDER} in it"),
            )),
            None => Ok(()),
        }
    }

    /// Its index, if it is an element of an array.
    pub fn array_index(&self) -> Option<u32> {
        self.env.get(INDEX_VARIABLE)?.parse().ok()
    }
}

fn fill_in(text: &str, index: u32) -> String {
    let index = index.to_string();
    text.replace(PLACEHOLDER, &index).replace(ESCAPED_PLACEHOLDER, &index)
}

/// Which of an array's elements to list. They come in order of index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ElementFilter {
    /// One state, or several with commas between them.
    pub state: Option<String>,
    /// At most this many, up to 1000. The default is 100.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl JobId {
    /// The id of this job's array, if it is an element. Applied to a new id, it gives one for a new array.
    pub const fn array(self) -> Self {
        Self(Uuid::from_u128(self.0.as_u128() & !ELEMENT_BITS))
    }

    /// The id of one element of this array.
    pub const fn element(self, index: u32) -> Self {
        Self(Uuid::from_u128(self.0.as_u128() + 1 + index as u128))
    }

    /// The largest id that an element of this array can have.
    pub const fn last_element(self) -> Self {
        self.element(ARRAY_ELEMENTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_element_s_files_carry_its_index() {
        let array = |url: &str| -> JobSpec {
            let outputs = serde_json::json!([{"path": "out", "url": url}]);
            serde_json::from_value(serde_json::json!({"command": ["a"], "array": {"count": 9}, "outputs": outputs}))
                .unwrap()
        };
        let element = array("s3://b/{index}/out-{index}").element(JobId::from_number(0), 7);
        assert_eq!(element.outputs[0].url.as_ref().unwrap().as_str(), "s3://b/7/out-7");
        assert_eq!((element.array_index(), element.array), (Some(7), None));
        assert_eq!(array("s3://b/out").validate().unwrap_err().field, "outputs[0].url");
    }

    #[test]
    fn an_element_s_id_leads_back_to_its_array() {
        let array = JobId(Uuid::now_v7()).array();
        assert_eq!([array.element(0).array(), array.last_element().array()], [array, array]);
        assert!(array < array.element(0));
    }
}
