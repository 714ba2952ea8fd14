//! Encryption under a key that is kept outside the database: the home's `secret.key`, or a cluster's.

use std::{fs, io::Write};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Config, Error, Home, Result};

pub const KEY_FILE: &str = "secret.key";

pub struct Key(LessSafeKey);

impl Key {
    pub fn of(home: &Home, config: &Config) -> Result<Self> {
        let file = home.path().join(KEY_FILE);
        let bytes = match config.cluster.key()? {
            Some(bytes) => bytes,
            None => read_or_make(home, &file)?,
        };
        let key = UnboundKey::new(&CHACHA20_POLY1305, &bytes).map(LessSafeKey::new);
        key.map(Self).map_err(|_| Error::System(format!("{} does not hold a key", file.display())))
    }

    /// Encrypts `value` and returns it in hexadecimal. It can be opened only with the same `purpose`.
    pub fn seal(&self, purpose: &str, value: &impl Serialize) -> Result<String> {
        self.seal_bytes(purpose, serde_json::to_vec(value).map_err(chital_store::Error::from)?)
    }

    pub fn seal_bytes(&self, purpose: &str, mut text: Vec<u8>) -> Result<String> {
        let mut nonce = [0; NONCE_LEN];
        fill_randomly(&mut nonce)?;
        let sealed =
            self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(purpose), &mut text);
        sealed.map_err(|_| Error::System("encryption failed".into()))?;
        Ok(hex::encode([&nonce[..], &text].concat()))
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: &str, sealed: &str) -> Option<T> {
        serde_json::from_slice(&self.open_bytes(purpose, sealed)?).ok()
    }

    pub fn open_bytes(&self, purpose: &str, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = hex::decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(purpose), text).ok()?;
        Some(text.to_vec())
    }
}

fn read_or_make(home: &Home, file: &std::path::Path) -> Result<Vec<u8>> {
    if !file.exists() {
        let secret = secret(32)?;
        let create = || {
            let mut new = tempfile::NamedTempFile::new_in(home.path())?;
            new.write_all(secret.as_bytes()).and_then(|()| new.as_file().sync_all())?;
            // If another process created the file first, its key is used.
            let _ = new.persist_noclobber(file);
            fs::File::open(home.path())?.sync_all()
        };
        create().map_err(Error::writing(file))?;
    }
    Ok(fs::read_to_string(file).ok().and_then(|text| hex::decode(text.trim()).ok()).unwrap_or_default())
}

/// The token for setting up the first admin. All processes of a cluster derive the same one. Outside a cluster it is
/// new each time.
pub fn setup_token(config: &Config) -> Result<String> {
    match config.cluster.key()? {
        Some(key) => Ok(hex::encode(&blake3::derive_key("chital set-up token", &key)[..24])),
        None => secret(24),
    }
}

/// `bytes` random bytes, fit for a secret, in hexadecimal.
pub fn secret(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    fill_randomly(&mut random)?;
    Ok(hex::encode(random))
}

fn fill_randomly(bytes: &mut [u8]) -> Result<()> {
    let filled = ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), bytes);
    filled.map_err(|_| Error::System("the system gives no random numbers".into()))
}
