//! Stores submitted workloads and their files. Both are content-addressed.

use benchfleet_shared::ids::{DefinitionId, FileHash};
use benchfleet_workload::Workload;
use postgres_types::Json;

use super::{connection::Db, statement::sql};
use crate::error::Result;

pub async fn list_missing_files(db: &impl Db, hashes: &[FileHash]) -> Result<Vec<FileHash>> {
    let sql = sql!("SELECT DISTINCT h FROM unnest($1::text[]) h WHERE NOT EXISTS (SELECT FROM files WHERE hash = h)");
    db.query_column(sql, &[&hashes]).await
}

pub async fn insert_file(db: &impl Db, hash: &FileHash, content: &[u8]) -> Result<()> {
    db.execute_statement(
        sql!("INSERT INTO files (hash, content) VALUES ($1, $2) ON CONFLICT DO NOTHING"),
        &[hash, &content],
    )
    .await
    .map(drop)
}

pub async fn get_file_size(db: &impl Db, hash: &FileHash) -> Result<Option<i32>> {
    Ok(db.query_column(sql!("SELECT length(content) FROM files WHERE hash = $1"), &[hash]).await?.pop())
}

pub async fn get_file(db: &impl Db, hash: &FileHash) -> Result<Option<Vec<u8>>> {
    Ok(db.query_column(sql!("SELECT content FROM files WHERE hash = $1"), &[hash]).await?.pop())
}

pub async fn insert_definition(db: &impl Db, id: DefinitionId, workload: &Workload) -> Result<()> {
    db.execute_statement(
        sql!("INSERT INTO definitions (id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING"),
        &[&id, &Json(workload)],
    )
    .await
    .map(drop)
}

pub async fn get_definition(db: &impl Db, id: DefinitionId) -> Result<Option<Workload>> {
    Ok(db.query_row(sql!("SELECT body FROM definitions WHERE id = $1"), &[&id]).await?.map(|row| row.get_json("body")))
}
