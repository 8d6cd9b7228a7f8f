"""The suites of bench/modules.py. The names are those of problems in PopcornBench, or of files in models/."""

import dataclasses

SCIENCE = """
    AxialAttention BatchNorm_GELU_DilatedConv1d_ResAdd BatchedForwardKinematics BayesianLinearRegression
    COOScatterAddNodeFeatures ConditionalVAELoss ContactMapPrediction Conv1d_Causal Conv1d_Depthwise
    Conv1d_Depthwise_Separable Conv1d_FFT DeepSeekMLALoRAExpansion DeepSeekMoEGroundedTop2Routing
    DepthwiseSeparableConv1D_GELU_ResAdd DilatedConvTower_GenomicBlock DirichletMultinomialLogLikelihood
    EvoformerBlock FlowMatchingProbabilityFlowODE Fused1DTemporalConvolution FusedBallQuery3D
    FusedConv1dGroupNorm FusedCrossAttentionRoPEDropout FusedGroupNormSiLU FusedMultiStepDiffusionSolver
    GFVLA_FusedPairwiseNodeAggregate GFVLA_FusedSceneGraphUpdate GJKRobotEnvironmentIntersection
    GaussianMixtureModelEM GaussianProcessRBFKernel GaussianProcessRegression HamiltonianMonteCarloStep
    HyenaOperator ImportanceSampling InvariantPointAttention LayerNorm_GELU_DilatedConv1d_ResAdd
    MSAColumnAttention MSARowAttention MetropolisHastingsStep NormalizingFlowPlanar OuterProductMean
    PairwiseDistanceMatrix ParticleFilter QuantVLA_SelectiveLayoutFusion RadialBasisFunctionExpansion
    ReparameterizationTrick RoPEKVCacheUpdate RotaryPositionEmbeddingBio SE3InvariantLinear
    SSM2D_FusedBidirectionalCrossScan SampledDenseDenseMatmulEdges TriangularAttention
    TriangularMultiplicativeUpdateIncoming TriangularMultiplicativeUpdateOutgoing VariationalELBO
    VectorizedPoseTransformFused VoxelGridPooling
"""
FOLDING = """
    ContactMapPrediction InvariantPointAttention MSAColumnAttention MSARowAttention OuterProductMean
    TriangularAttention TriangularMultiplicativeUpdateIncoming TriangularMultiplicativeUpdateOutgoing
"""
LOOPS = """
    AssociativeScan GatedDeltaNetLinearAttention HiddenMarkovForward KimiDeltaAttentionChannelwise
    MambaBlock SelectiveScan_Mamba
"""
LARGE = {"seq_len": 256, "msa_depth": 64, "batch_size": 1}


@dataclasses.dataclass(frozen=True)
class Suite:
    names: str
    dtype: str = "float32"
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    trains: bool = False
    peer: str = "inductor"


SUITES = {
    "loops": Suite(LOOPS, peer="eager"),  # Inductor takes minutes to compile these.
    "models": Suite("esm2 llama resnet vit", "bfloat16"),
    "training": Suite(FOLDING, "bfloat16", LARGE, trains=True),
    "folding": Suite(FOLDING, "bfloat16", LARGE),
    "science": Suite(SCIENCE),
}
