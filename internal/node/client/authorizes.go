package client

// Authorizes reports whether a type may refuse a caller: any live worker has an
// Authorize for it, under whatever name, or the client cannot tell.
func (c *Client) Authorizes(typ string) bool {
	v := c.watcher.View()
	if v == nil {
		return true
	}
	entry := v.Catalog[typ]
	if entry == nil || entry.Type.Authorizes {
		return true
	}
	// The catalog has the type as the last worker to join declared it, and the owner may be another.
	for _, m := range v.Members {
		if hosted := m.Hosted(entry.Type.Prefix); m.Live() && hosted != nil && hosted.Authorizes {
			return true
		}
	}
	return false
}
