package shardkeeltest

// DeliverWebhook is Kit.Webhook for any goroutine, as it does not settle.
var DeliverWebhook = (*Kit).deliverWebhook
