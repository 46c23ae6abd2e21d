"""The far end of the socket: the client, simulated agents and simulated frameworks."""

from apportion.agents.client import Client
from apportion.agents.connecting import connect
from apportion.agents.fleet import SimulatedAgents, identical_agents
from apportion.agents.framework import Framework
from apportion.agents.pods import delete_pods, list_pods, submit_pods, wait_for_pods, why_pod
from apportion.agents.schedulers import BatchFramework, HoardingFramework, ServiceFramework
from apportion.agents.simulation import simulate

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
