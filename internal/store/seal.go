package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/pvegate/pvegate/internal/core"
)

// Sealer encrypts what must not lie in the store in the clear. A value that has been erased
// lingers, still sealed, in the data file's free pages, in Redis's append-only file and in backups.
type Sealer struct {
	aead      cipher.AEAD
	digestKey []byte
}

// NewSealer derives its keys from the operator's secret. It does not stretch it, so the secret must be random.
func NewSealer(secret string) (*Sealer, error) {
	keys, err := hkdf.Key(sha256.New, []byte(secret), nil, "pvegate store 1", 64)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(keys[:32])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Sealer{aead: aead, digestKey: keys[32:]}, nil
}

// Seal encrypts a value for one place, so that it opens nowhere else.
func (s *Sealer) Seal(place string, plain []byte) []byte {
	return s.aead.Seal(nil, nil, plain, []byte(place))
}

// Unseal reverses Seal.
func (s *Sealer) Unseal(place string, sealed []byte) ([]byte, error) {
	return s.aead.Open([]byte{}, nil, sealed, []byte(place))
}

// Digest identifies a value that may hold a secret. It is keyed, so the store
// offers nothing to test guesses against.
func (s *Sealer) Digest(value []byte) string {
	mac := hmac.New(sha256.New, s.digestKey)
	mac.Write(value)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:15])
}

// keyCheck names a mark that only the store's own secret opens.
const keyCheck = "key-check"

// Fits reports whether a store was set up with this sealer's secret.
func (s *Sealer) Fits(v core.View) bool {
	_, err := s.Unseal(keyCheck, v.Sealed(keyCheck))
	return err == nil
}

// checkSecret leaves a sealed mark in a new store, and demands that it opens.
func (l *Ledger) checkSecret(ctx context.Context) error {
	fits, err := Update(ctx, l, func(tx *core.Tx) bool {
		if tx.Sealed(keyCheck) == nil {
			tx.Keep(keyCheck, l.Seal(keyCheck, nil))
		}
		return l.Fits(tx.View)
	})
	if err != nil {
		return fmt.Errorf("cannot write to the store: %w", err)
	}
	if !fits {
		return errors.New("the secret key differs from the one that this store was set up with: " +
			"give every replica the same PVEGATE_SECRET_KEY, or start afresh with another --redis-prefix or --data-dir")
	}
	return nil
}
