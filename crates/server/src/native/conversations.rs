//! Routes.

use crate::http::Api;

pub fn routes(_: &mut Api) {}
