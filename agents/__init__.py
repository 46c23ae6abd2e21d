"""The far end of the socket: the client, simulated agents and simulated frameworks."""

from apportion.agents.client.client import Client
from apportion.agents.client.connecting import connect
from apportion.agents.client.framework import Framework
from apportion.agents.client.pods import delete_pods, list_pods, submit_pods, wait_for_pods, why_pod
from apportion.agents.simulators.fleet import SimulatedAgents, identical_agents
from apportion.agents.simulators.schedulers import BatchFramework, HoardingFramework, ServiceFramework
from apportion.agents.simulators.simulation import simulate

__all__ = [
    "BatchFramework",
    "Client",
    "Framework",
    "HoardingFramework",
    "ServiceFramework",
    "SimulatedAgents",
    "connect",
    "delete_pods",
    "identical_agents",
    "list_pods",
    "simulate",
    "submit_pods",
    "wait_for_pods",
    "why_pod",
]
