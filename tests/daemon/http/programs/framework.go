// A framework and an operator on mesos-go. Its arguments are MASTER and a media type.
//
// It runs one task until its agent is drained, and prints what it saw on the way.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/encoding"
	"github.com/mesos/mesos-go/api/v1/lib/encoding/codecs"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpmaster"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/master"
	operator "github.com/mesos/mesos-go/api/v1/lib/master/calls"
	"github.com/mesos/mesos-go/api/v1/lib/resources"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func client(path string) *httpcli.Client {
	codec := codecs.ByMediaType[encoding.MediaType(os.Args[2])]
	return httpcli.New(httpcli.Endpoint("http://"+os.Args[1]+path), httpcli.Codec(codec))
}

func ask(call *master.Call) (response master.Response) {
	body := must(httpmaster.NewSender(client("/api/v1").Send).Send(ctx, operator.NonStreaming(call)))
	defer body.Close()
	check(body.Decode(&response))
	return
}

func task(offer mesos.Offer) mesos.TaskInfo {
	command := "serve"
	return mesos.TaskInfo{
		Name:      "web",
		TaskID:    mesos.TaskID{Value: "web"},
		AgentID:   offer.AgentID,
		Resources: mesos.Resources{resources.NewCPUs(0.5).Resource},
		Command:   &mesos.CommandInfo{Value: &command},
		Container: &mesos.ContainerInfo{
			Type:   mesos.ContainerInfo_DOCKER.Enum(),
			Docker: &mesos.ContainerInfo_DockerInfo{Image: "nginx"},
		},
	}
}

func readCluster() {
	state := ask(operator.GetState()).GetState
	fmt.Println("state", len(state.GetAgents.Agents), state.GetTasks.Tasks[0].Container.Docker.Image)
	for _, call := range []*master.Call{
		operator.GetMaster(), operator.GetVersion(), operator.GetMetrics(nil), operator.GetRoles(),
		operator.GetWeights(), operator.GetQuota(), operator.GetMaintenanceStatus(),
	} {
		ask(call)
	}
}

func watch(changes mesos.Response, until master.Event_Type) (event master.Event) {
	for event.Type != until {
		event = master.Event{}
		check(changes.Decode(&event))
	}
	return
}

func main() {
	changes := must(client("/api/v1").Do(operator.Subscribe()))
	watch(changes, master.Event_SUBSCRIBED)
	caller := httpsched.NewCaller(client("/api/v1/scheduler"))
	events := must(caller.Call(ctx, calls.Subscribe(&mesos.FrameworkInfo{User: "test", Name: "gopher"})))
	id, launched := "", false
	send := func(call *scheduler.Call) { check(calls.CallNoData(ctx, caller, call.With(calls.Framework(id)))) }
	for {
		var event scheduler.Event
		check(events.Decode(&event))
		switch event.Type {
		case scheduler.Event_SUBSCRIBED:
			id = event.Subscribed.FrameworkID.Value
		case scheduler.Event_OFFERS:
			if offer := event.Offers.Offers[0]; !launched {
				launched = true
				send(calls.Accept(calls.OfferOperations{calls.OpLaunch(task(offer))}.WithOffers(offer.ID)))
			}
		case scheduler.Event_UPDATE:
			status := event.Update.Status
			send(calls.Acknowledge(status.AgentID.Value, status.TaskID.Value, status.UUID))
			if status.GetState() != mesos.TASK_RUNNING {
				fmt.Println(status.GetState())
				fmt.Println("watched", watch(changes, master.Event_TASK_ADDED).TaskAdded.Task.Name)
				return
			}
			readCluster()
			fmt.Println("drain", status.AgentID.Value)
		}
	}
}
