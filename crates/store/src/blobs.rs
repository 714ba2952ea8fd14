//! A thread's stored content.

use std::collections::HashSet;

use chital_protocol::{Blob, Content, Hash, Seq};

use crate::{Error, Result, Thread, database::Database, sql::sql};

/// Its bytes, or else its pack and its start and length in that.
pub type Place = (Vec<u8>, Option<String>, Option<u32>, Option<u32>);

impl Database {
    pub async fn checked_blob(&self, hash: Hash, place: Place) -> Result<Vec<u8>> {
        let bytes = match (self.cluster(), place) {
            (Some(cluster), (_, Some(pack), Some(start), Some(length))) => {
                cluster.unpack(&pack, start.into(), length.into()).await?
            }
            (_, (bytes, ..)) => bytes,
        };
        if Hash::of(&bytes) == hash { Ok(bytes) } else { Err(Error::BadBlob(hash)) }
    }
}

impl Thread {
    pub async fn blob(&self, hash: Hash) -> Result<Vec<u8>> {
        let query = sql(
            "SELECT bytes, NULL, NULL, NULL FROM blob_refs JOIN blobs USING (hash) WHERE root = $1 AND hash = $2",
        )
        .on_postgres(
            "SELECT bytes, pack, start, length FROM blob_refs JOIN blobs USING (hash) WHERE root = $1 AND hash = $2",
        );
        let place = query.bind(self.key).bind(&hash.0[..]).optional(&self.database).await?;
        self.database.checked_blob(hash, place.ok_or(Error::Thinned)?).await
    }

    /// Fails unless all of `contents` had been stored by the event `through`, and still is.
    pub async fn check_stored(&self, contents: impl Iterator<Item = Content>, through: Seq) -> Result<()> {
        let hashes: Vec<Hash> = contents.map(|content| content.hash).collect::<HashSet<_>>().into_iter().collect();
        for hashes in hashes.chunks(500) {
            let places = (3..hashes.len() + 3).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ");
            let query =
                sql(format!("SELECT COUNT(*) FROM blob_refs WHERE root = $1 AND seq <= $2 AND hash IN ({places})"));
            let query = hashes.iter().fold(query.bind(self.key).bind(through), |query, hash| query.bind(&hash.0[..]));
            if query.one::<u64>(&self.database).await? < hashes.len() as u64 {
                return Err(Error::Thinned);
            }
        }
        Ok(())
    }

    /// The blobs that make up `content`, in order.
    pub async fn pieces(&self, content: Content) -> Result<Vec<Hash>> {
        if !content.is_chunked() {
            return Ok(vec![content.hash]);
        }
        Ok(self.blob(content.hash).await?.as_chunks().0.iter().copied().map(Hash).collect())
    }

    pub async fn read(&self, content: Content) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for piece in self.pieces(content).await? {
            bytes.extend(self.blob(piece).await?);
        }
        Ok(bytes)
    }

    /// In a cluster, stores blobs that no event needs yet. They go with the thread, and no fork has them until one does.
    pub async fn stash(&self, mut blobs: Vec<Blob>) -> Result<()> {
        let cluster = self.database.cluster().ok_or_else(|| Error::Unfit("the store is not a cluster's".into()))?;
        let packed = cluster.offload(self.key, Seq::MAX, &mut blobs).await?;
        cluster.keep_blobs((self.key, Seq::MAX, &blobs, &packed)).await
    }
}
