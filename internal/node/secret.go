package node

// Secret is the cluster's secret, or empty until a worker has joined and the client has seen that.
func (c *Client) Secret() string {
	if v := c.watcher.View(); v != nil {
		return v.Secret
	}
	return ""
}
