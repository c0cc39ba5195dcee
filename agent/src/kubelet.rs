//! Queries the kubelet for the GPUs that are allocated to pods. A query reserves nothing, so it is repeated before,
//! during and after each measurement. While the kubelet does not respond, every device is treated as allocated.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use benchfleet_worker_protocol::Vendor;
use prost::Message;
use tokio::{sync::Mutex, time::sleep};

use crate::discovery::PhysicalDevice;

pub const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The kubelet's rate limit is 100 requests per second, shared by all its clients.
const MIN_REQUEST_INTERVAL: Duration = Duration::from_millis(25);

// These messages are the subset of k8s.io/kubelet/pkg/apis/podresources/v1 that the agent reads.
#[derive(Clone, Message)]
struct PodResourcesResponse {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<PodResources>,
}

#[derive(Clone, Message)]
struct PodResources {
    #[prost(message, repeated, tag = "3")]
    containers: Vec<ContainerResources>,
}

#[derive(Clone, Message)]
struct ContainerResources {
    #[prost(message, repeated, tag = "2")]
    devices: Vec<ContainerDevices>,
    #[prost(message, repeated, tag = "5")]
    claims: Vec<DynamicResource>,
}

#[derive(Clone, Message)]
struct ContainerDevices {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

#[derive(Clone, Message)]
struct DynamicResource {
    #[prost(message, repeated, tag = "4")]
    resources: Vec<ClaimResource>,
}

#[derive(Clone, Message)]
struct ClaimResource {
    #[prost(string, tag = "2")]
    driver: String,
}

/// Returns whether `id` identifies `device`. An id of the form `id::replica` identifies a share of the GPU `id`.
fn has_device_id(device: &PhysicalDevice, id: &str) -> bool {
    let id = id.split("::").next().unwrap_or(id);
    let device_ids = device.views.iter().flat_map(|view| [view.uuid.clone(), view.pci.clone(), Some(view.get_id())]);
    device_ids.flatten().any(|device_id| device_id.eq_ignore_ascii_case(id))
}

impl PodResourcesResponse {
    /// Returns whether `device` is allocated to a pod. A partition or a dynamic claim does not identify its GPU, so it
    /// is treated as allocating all GPUs of its vendor.
    fn is_device_allocated(&self, device: &PhysicalDevice, all_devices: &[PhysicalDevice]) -> bool {
        let vendor = device.views[0].get_vendor();
        let domain = vendor.map(|vendor| if vendor == Vendor::Amd { "amd.com" } else { "nvidia.com" });
        let matches_vendor = |name: &str| domain.is_some_and(|domain| name.contains(domain));
        // NVIDIA's network adapters use the same resource domain. Their ids are PCI addresses; its GPUs' ids never are.
        let is_gpu_id = |id: &str| vendor == Some(Vendor::Amd) || !(id.contains(':') && id.contains('.'));
        let includes_device = |ContainerDevices { resource, ids }: &ContainerDevices| {
            let is_unresolved_gpu_id = |id: &String| {
                matches_vendor(resource) && is_gpu_id(id) && !all_devices.iter().any(|other| has_device_id(other, id))
            };
            ids.iter().any(|id| has_device_id(device, id) || is_unresolved_gpu_id(id))
        };
        self.pods.iter().flat_map(|pod| &pod.containers).any(|container| {
            let mut claim_resources = container.claims.iter().flat_map(|claim| &claim.resources);
            container.devices.iter().any(includes_device)
                || claim_resources.any(|resource| matches_vendor(&resource.driver))
        })
    }
}

#[derive(Debug, thiserror::Error)]
enum ListError {
    #[error("{0:?}")]
    Transport(#[from] reqwest::Error),
    #[error("the kubelet rejected the request: the response has no gRPC message")]
    Rejected,
    #[error(transparent)]
    Decode(#[from] prost::DecodeError),
}

pub struct KubeletClient {
    http: reqwest::Client,
    /// The time of the last request, and its response if it succeeded.
    cached_response: Mutex<Option<(Instant, Option<PodResourcesResponse>)>>,
}

impl KubeletClient {
    pub fn new(socket: &Path) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder().unix_socket(socket).http2_prior_knowledge().tls_certs_only([]);
        Ok(Self { http: http.timeout(Duration::from_secs(2)).build()?, cached_response: Mutex::default() })
    }

    /// Calls the `List` RPC. A gRPC message has a five-byte prefix of flags and length; an error response has no body.
    async fn list_pod_resources(&self) -> Result<PodResourcesResponse, ListError> {
        let request = self.http.post("http://localhost/v1.PodResourcesLister/List").body(vec![0; 5]);
        let response = request.header("content-type", "application/grpc").header("te", "trailers").send().await?;
        Ok(PodResourcesResponse::decode(
            response.error_for_status()?.bytes().await?.get(5..).ok_or(ListError::Rejected)?,
        )?)
    }

    /// Returns whether each of `all_devices` is allocated, from a response that is at most `max_age` old.
    pub async fn get_allocation_states(&self, all_devices: &[PhysicalDevice], max_age: Duration) -> Vec<bool> {
        let called_at = Instant::now();
        let mut cache = self.cached_response.lock().await;
        if cache.as_ref().is_none_or(|(requested_at, _)| *requested_at + max_age < called_at) {
            sleep(cache.as_ref().map_or(Duration::ZERO, |(requested_at, _)| {
                MIN_REQUEST_INTERVAL.saturating_sub(requested_at.elapsed())
            }))
            .await;
            let requested_at = Instant::now();
            let listing = self.list_pod_resources().await;
            if let Err(error) = &listing
                && cache.as_ref().is_none_or(|(_, previous_listing)| previous_listing.is_some())
            {
                tracing::warn!("cannot query the kubelet for GPU allocations, so no GPU is used: {error}");
            }
            *cache = Some((requested_at, listing.ok()));
        }
        let listing = cache.as_ref().and_then(|(_, listing)| listing.as_ref());
        all_devices
            .iter()
            .map(|device| listing.is_none_or(|listing| listing.is_device_allocated(device, all_devices)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use benchfleet_shared::device::Backend;

    use super::*;
    use crate::discovery::tests::build_device_info;

    #[test]
    fn allocation_matches_the_named_gpu_or_all_gpus_of_its_vendor() {
        let gpus = [
            (Backend::Hip, "0000:0a:00.0"),
            (Backend::Hip, "0000:0b:00.0"),
            (Backend::Cuda, "GPU-1"),
            (Backend::Cuda, "GPU-2"),
        ];
        let all_devices = gpus
            .map(|(backend, name)| PhysicalDevice { views: vec![build_device_info(backend, Some(name), Some(name))] });
        let render_allocations = |container| {
            let listing = PodResourcesResponse { pods: vec![PodResources { containers: vec![container] }] };
            all_devices
                .iter()
                .map(|device| if listing.is_device_allocated(device, &all_devices) { 'x' } else { '-' })
                .collect::<String>()
        };
        for (resource, id, expected) in [
            ("amd.com/gpu", "0000:0B:00.0", "-x--"),
            ("amd.com/cpx_nps1", "amdgpu_xcp_3", "xx--"),
            ("nvidia.com/gpu", "GPU-1::3", "--x-"),
            ("nvidia.com/mig-1g.10gb", "MIG-7", "--xx"),
            ("nvidia.com/hostdev", "0000:3b:00.2", "----"),
            ("rdma/hca", "0", "----"),
        ] {
            let devices = vec![ContainerDevices { resource: resource.into(), ids: vec![id.into()] }];
            assert_eq!(render_allocations(ContainerResources { devices, claims: Vec::new() }), expected, "{id}");
        }
        let claims = vec![DynamicResource { resources: vec![ClaimResource { driver: "gpu.nvidia.com".into() }] }];
        assert_eq!(render_allocations(ContainerResources { devices: Vec::new(), claims }), "--xx");
    }
}
