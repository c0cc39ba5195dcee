//! Stores and loads workloads' files and definitions.

use std::sync::Arc;

use benchfleet_shared::ids::{DefinitionId, FileHash};
use benchfleet_workload::Workload;

use super::cache::Cache;
use crate::{
    error::{Error, Result},
    store::{Db, database::ConnectionPool, definitions},
};

pub struct DefinitionService {
    pub(super) pool: ConnectionPool,
    pub(super) cache: Cache<DefinitionId, Workload>,
}

impl DefinitionService {
    pub async fn list_missing_files(&self, hashes: &[FileHash]) -> Result<Vec<FileHash>> {
        definitions::list_missing_files(&self.pool.get_connection().await?, hashes).await
    }

    pub async fn store_file(&self, hash: &FileHash, content: &[u8]) -> Result<()> {
        if tokio::task::block_in_place(|| FileHash::from_content(content)) != *hash {
            return Err(Error::Invalid(format!(
                "the file's content does not match the hash {hash}; it may have changed during the upload"
            )));
        }
        definitions::insert_file(&self.pool.get_connection().await?, hash, content).await
    }

    /// Returns the file's size in bytes, or 0 if the file does not exist.
    pub async fn get_file_size(&self, hash: &FileHash) -> Result<usize> {
        Ok(definitions::get_file_size(&self.pool.get_connection().await?, hash).await?.unwrap_or(0) as usize)
    }

    pub async fn get_file(&self, hash: &FileHash) -> Result<Vec<u8>> {
        definitions::get_file(&self.pool.get_connection().await?, hash)
            .await?
            .ok_or_else(|| Error::NotFound(format!("there is no file {hash}")))
    }

    pub async fn get_definition(&self, definition_id: DefinitionId) -> Result<Arc<Workload>> {
        self.load_definition(&self.pool.get_connection().await?, definition_id).await
    }

    pub async fn load_definition(&self, db: &impl Db, definition_id: DefinitionId) -> Result<Arc<Workload>> {
        if let Some(workload) = self.cache.get(definition_id) {
            return Ok(workload);
        }
        let workload = definitions::get_definition(db, definition_id).await?;
        Ok(self.cache.get_or_insert(
            definition_id,
            workload.ok_or_else(|| Error::NotFound(format!("there is no definition {definition_id}")))?,
        ))
    }

    /// Loads a track's current definition. `definition_id` is `None` if no definition was ever submitted.
    pub async fn load_current_definition(
        &self,
        db: &impl Db,
        definition_id: Option<DefinitionId>,
    ) -> Result<Option<Arc<Workload>>> {
        let Some(definition_id) = definition_id else { return Ok(None) };
        self.load_definition(db, definition_id).await.map(Some)
    }
}
