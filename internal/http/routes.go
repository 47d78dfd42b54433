package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/shardkeel/shardkeel/internal/http/watch"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

// Public returns the handler of the API that openapi.yaml describes.
func Public(o Options) http.Handler {
	o = o.withDefaults()
	hub := newHub(o, o.MaxStreams)
	return newRouter(o, slices.Concat(commonRoutes(publicDocument, config.ScopeRead), callRoutes(hub), workflowRoutes(hub), []route{
		{
			pattern: "/v1/entities/{type}/{id}", allow: allowedOnEntity,
			get: needs(config.ScopeRead, view), delete: needs(config.ScopeWrite, remove),
		},
		{pattern: "/v1/entities/{type}/{id}/_consumers/{consumer}", get: needs(config.ScopeRead, awaitConsumer).waiting()},
		{pattern: "/v1/singletons/{name}/_consumers/{consumer}", get: needs(config.ScopeRead, awaitConsumer).waiting()},
		{pattern: "/v1/entities/{type}/{id}/_ticket", get: needs(config.ScopeRead, giveTicket)},
		{pattern: "/v1/singletons/{name}/_ticket", get: needs(config.ScopeRead, giveTicket)},
		{pattern: "/v1/entities/{type}/{id}/_presence", get: needs(config.ScopeRead, listPresent)},
		{pattern: "/v1/singletons/{name}/_presence", get: needs(config.ScopeRead, listPresent)},
		{pattern: "/v1/singletons/{name}", allow: allowedOnEntity, get: needs(config.ScopeRead, view)},
		{pattern: "/v1/indexes/{type}/{index}", get: needs(config.ScopeRead, queryIndex)},
		{pattern: "/v1/indexes/{type}/{index}/_count", get: needs(config.ScopeRead, countIndex)},
		{pattern: "/v1/services/{service}/{method}", post: needs(config.ScopeWrite, callService)},
		{pattern: transactionsPath, post: needs(config.ScopeWrite, transact)},
		webhookRoute(),
		cmp.Or(o.Sockets, new(Sockets)).route(&o, hub),
	}))
}

func newHub(o Options, maxStreams int) *watch.Hub {
	hub := watch.NewHub(o.Caller, o.Authorizes, maxStreams)
	hub.Answers = o.Memory.answers
	return hub
}

// callRoutes call methods, and follow events and async commands. The admin address
// has them for the console, and under the same scopes, which admin does not include.
func callRoutes(hub *watch.Hub) []route {
	events := needs(config.ScopeRead, streamEvents(hub)).streaming()
	get, post := needs(config.ScopeRead, query), needs(config.ScopeWrite, command)
	status, cancel := needs(config.ScopeRead, showCommand).waiting(), needs(config.ScopeWrite, cancelCommand)
	return []route{
		{pattern: "/v1/entities/{type}/{id}/{method}", allow: allowedOnMethod, get: get, post: post},
		{pattern: "/v1/entities/{type}/{id}/_events", get: events},
		{pattern: "/v1/entities/{type}/{id}/_messages/{message_id}", get: status, delete: cancel},
		{pattern: "/v1/singletons/{name}/{method}", allow: allowedOnMethod, get: get, post: post},
		{pattern: "/v1/singletons/{name}/_events", get: events},
		{pattern: "/v1/singletons/{name}/_messages/{message_id}", get: status, delete: cancel},
	}
}

// Admin returns the handler of the API that openapi-admin.yaml describes.
func Admin(o Options) http.Handler {
	o = o.withDefaults()
	o.CORSOrigins = nil // the admin API is never shared with another origin
	shared := slices.Concat(commonRoutes(adminDocument, config.ScopeAdmin), callRoutes(newHub(o, min(o.MaxStreams, maxConsoleStreams))),
		operatorRoutes(), troubleRoutes(), actRoutes())
	if o.Pprof {
		shared = append(shared, route{pattern: "/debug/pprof/{file}", get: needs(config.ScopeAdmin, profile), untraced: true})
	}
	return newRouter(o, append(shared,
		route{pattern: "/", get: static(consolePage), untraced: true},
		route{pattern: "/console/{file}", get: static(consoleFile), untraced: true},
		route{pattern: "/metrics", get: open(mount(o.Telemetry.MetricsHandler())), untraced: true},
		route{pattern: "/v1/cluster/calls", get: needs(config.ScopeAdmin, sumCalls)},
		route{pattern: "/v1/cluster/consumers", get: needs(config.ScopeAdmin, listConsumers)},
		route{pattern: "/v1/cluster/consumers/{consumer}", delete: needs(config.ScopeAdmin, consumerAction(http.StatusNoContent, Cluster.DeleteConsumer))},
		route{pattern: "/v1/cluster/consumers/{consumer}/pause", post: needs(config.ScopeAdmin, consumerAction(http.StatusAccepted, Cluster.PauseConsumer))},
		route{pattern: "/v1/cluster/consumers/{consumer}/restart", post: needs(config.ScopeAdmin, consumerAction(http.StatusAccepted, Cluster.RestartConsumer))},
		route{pattern: "/v1/cluster/consumers/{consumer}/resume", post: needs(config.ScopeAdmin, consumerAction(http.StatusAccepted, Cluster.ResumeConsumer))},
		route{pattern: "/v1/cluster/dispatchers", get: needs(config.ScopeAdmin, listDispatchers)},
		route{pattern: "/v1/cluster/held", get: needs(config.ScopeAdmin, listHeld)},
		route{pattern: "/v1/cluster/hot", get: needs(config.ScopeAdmin, listHot)},
		route{pattern: "/v1/cluster/indexes", get: needs(config.ScopeAdmin, listIndexes)},
		route{pattern: "/v1/cluster/members", get: needs(config.ScopeAdmin, listMembers)},
		route{pattern: "/v1/cluster/members/{uid}/down", post: needs(config.ScopeAdmin, memberAction(Cluster.Down))},
		route{pattern: "/v1/cluster/members/{uid}/drain", post: needs(config.ScopeAdmin, memberAction(Cluster.Drain))},
		route{pattern: "/v1/cluster/members/{uid}/resume", post: needs(config.ScopeAdmin, memberAction(Cluster.Resume))},
		route{pattern: "/v1/cluster/memory", get: needs(config.ScopeAdmin, showMemory)},
		route{pattern: "/v1/cluster/messages", get: needs(config.ScopeAdmin, listMessages)},
		route{pattern: "/v1/cluster/messages/{id}", delete: needs(config.ScopeAdmin, giveUpMessage)},
		route{pattern: "/v1/cluster/services", get: needs(config.ScopeAdmin, listServices)},
		route{pattern: "/v1/cluster/singletons", get: needs(config.ScopeAdmin, listSingletons)},
		route{pattern: "/v1/cluster/singletons/{name}", get: needs(config.ScopeAdmin, inspectStored), delete: needs(config.ScopeAdmin, removeStored)},
		route{pattern: "/v1/cluster/singletons/{name}/tables/{table}", get: needs(config.ScopeAdmin, listRows)},
		route{pattern: "/v1/cluster/types", get: needs(config.ScopeAdmin, listTypes)},
		route{pattern: "/v1/cluster/types/{type}", delete: needs(config.ScopeAdmin, deleteType)},
		route{pattern: "/v1/cluster/types/{type}/entities", get: needs(config.ScopeAdmin, listEntities)},
		route{pattern: "/v1/cluster/types/{type}/entities/{id}", get: needs(config.ScopeAdmin, inspectStored), delete: needs(config.ScopeAdmin, removeStored)},
		route{pattern: "/v1/cluster/types/{type}/entities/{id}/tables/{table}", get: needs(config.ScopeAdmin, listRows)},
		route{pattern: "/v1/cluster/types/{type}/shards", get: needs(config.ScopeAdmin, listShards)},
		route{pattern: "/v1/cluster/webhooks", get: needs(config.ScopeAdmin, listWebhooks)},
		route{pattern: "/v1/cluster/workflows", get: needs(config.ScopeAdmin, listWorkflows)},
	))
}
