//! Where the files that an action names are stored.

use crate::error::Result;
use crate::format::delta::actions::FileAction;
use crate::format::delta::files;
use crate::io::path;

/// The location of the data file, and then that of its deletion vector if it has one that is not inline.
pub fn locations_of(root: &str, file: &FileAction) -> Result<Vec<String>> {
    let overlay = file.deletion_vector.as_ref().map(|vector| files::overlay_of(root, vector)).transpose()?;
    let mut locations = vec![files::resolve(root, &file.path)?];
    if let Some(overlay) = &overlay {
        locations.extend(overlay.paths().into_iter().map(String::from));
    }
    Ok(locations)
}

/// The inverse of [`files::resolve`] for an absolute location.
pub fn absolute_uri(location: &str) -> String {
    path::percent_encode(location, "/=:@")
}
