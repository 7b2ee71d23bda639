package history

// KeyState is a key as etcd stores it. The zero value is a key that does not exist.
type KeyState struct{ Version, Modified int64 }

// Key is what etcd's replies say of a key that has one writer.
type Key struct {
	KeyState
	// Contradictions counts the replies that disagreed with earlier ones.
	Contradictions int
}

// Written records a put that was acknowledged at a revision.
func (k *Key) Written(revision int64) {
	k.Expect(revision > k.Modified)
	k.KeyState = KeyState{k.Version + 1, revision}
}

// Expect records whether a reply agreed with the earlier ones.
func (k *Key) Expect(fitted bool) {
	if !fitted {
		k.Contradictions++
	}
}

// RepliesTrue judges whether all replies agreed, and each key ended in the state that they implied.
func RepliesTrue(keys []Key, found []KeyState) Judgement {
	if len(keys) == 0 {
		return Unknown("there were no keys")
	}
	for i, key := range keys {
		switch {
		case key.Contradictions > 0:
			return Violated("a reply about key %d contradicted those before it", i)
		case key.KeyState != found[i]:
			return Violated("the replies leave key %d at version %d and revision %d, but it is at %d and %d",
				i, key.Version, key.Modified, found[i].Version, found[i].Modified)
		}
	}
	return Held("every reply fitted, and all %d keys ended as the replies said", len(keys))
}
